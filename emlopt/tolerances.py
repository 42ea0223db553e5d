"""The numeric tolerances of the core, each with its reason, under the file that uses it first.

A change here can make a claim untrue. Run `python -m benchmarks.random_problems` after one.
"""

# --- bounds/crown.py ---

# Output bounds give way by this share of their size, for the rounding of the model's float64 arithmetic.
CROWN_OUTPUT_MARGIN = 1e-12
# They also give way by this share of their terms, a few units in the last place, since large terms may cancel.
CROWN_CANCELLATION_MARGIN = 1e-15

# --- bounds/flat_sides.py ---

# A new bound lies 1 and this share past the last threshold, so that a solver can tell the last cell from the others.
FLAT_SIDE_MARGIN = 1e-3

# --- bounds/obbt.py ---

# A column's new bound gives way by this share of its unit and its size, which is the LP's feasibility tolerance.
OBBT_COLUMN_MARGIN = 1e-7

# --- encode/bilinear.py ---

# A relaxed product this close to the truth, as a share of its range, needs no refinement.
PRODUCT_TOLERANCE = 1e-13
# A bound that changes by less than this share of its range along a piece is level, and needs no sloped constraint.
MCCORMICK_SLOPE_TOLERANCE = 1e-9
# A solution this share of a factor's range outside a piece still counts as in it, since solvers round.
MCCORMICK_PIECE_TOLERANCE = 1e-9
# An LP solution uses a piece if it gives it more weight than this, which is the solvers' integrality tolerance.
MCCORMICK_WEIGHT_TOLERANCE = 1e-6
# Closer than this share to an old one, a new tangent would cut off less than the solver's tolerance.
TANGENT_SPACING_TOLERANCE = 1e-7

# --- encode/conditioning.py ---

# An entry with less than this share of its row's largest effect is rounding noise.
CONDITIONING_NOISE_TOLERANCE = 1e-12
# Presolve would solve an equation for the surrogate, and so undo it. Two sides this share apart keep it from that.
CONDITIONING_SLACK = 1e-11

# --- encode/margins.py ---

# Twice the solvers' feasibility tolerance.
LEAST_SPLIT_MARGIN = 2e-6
# No solver can place a column within a cell that is this thin, as a share of the column's size.
THIN_CELL_TOLERANCE = 1e-12

# --- encode/neuron_obbt.py ---

# A neuron's new bound gives way by this share of its range, which exceeds the LP's tolerances.
OBBT_NEURON_MARGIN = 1e-6
# A bound read off at the breakpoints gives way by this share of its radius, since the kinks are rounded.
BREAKPOINT_BOUND_MARGIN = 1e-9

# --- encode/graph_writer.py ---

# A curve whose band is thinner than this share of its size is straight up to rounding, and needs no columns.
STRAIGHT_CURVE_TOLERANCE = 1e-13

# --- methods/decomposition/branch_and_price.py ---

# A master variable this near to an integer is integral, as in the MILP solvers.
PRICE_INTEGRALITY_TOLERANCE = 1e-6
# Reduced-cost fixing spares this share of the allowed gap, because the incumbent is feasible only to a tolerance.
REDUCED_COST_FIXING_MARGIN = 0.01

# --- methods/decomposition/column_generation.py ---

# A reduced cost within this share of the objective's range is the LP solver's rounding.
PRICE_REDUCED_COST_TOLERANCE = 1e-9

# --- methods/decomposition/master.py ---

# A slack within the LP solver's own feasibility tolerance violates nothing.
MASTER_FEASIBILITY_TOLERANCE = 1e-7
# A reduced cost within this share of the sum of its terms is their rounding.
MASTER_CANCELLATION_TOLERANCE = 1e-9
# A reduced cost within this share of the objective's range is rounding, even if it has no large terms.
MASTER_ZERO_COST_TOLERANCE = 1e-14
# A point with no more weight than this is in the convex combination only by rounding.
MASTER_WEIGHT_TOLERANCE = 1e-12

# --- methods/decomposition/piecewise_relaxation.py ---

# A cell this narrow, or a violation this small, as a share of the column's range, is past what a solver resolves.
CELL_PRECISION_TOLERANCE = 1e-10
# As a share of a value, what rounding can do to it where the terms of a model cancel.
CELL_CANCELLATION_MARGIN = 1e-8
# As a share of a value, what rounding can do to a plain sum, by which a clipped cell is left wider.
CELL_ROUNDING_MARGIN = 1e-12
# A cell's border this near to an integer keeps that integer, which it may have missed only by rounding.
CELL_INTEGRALITY_TOLERANCE = 1e-9
# A solver's point may lie outside its cell by the feasibility tolerance, here as a share of the decision's range.
CELL_CONTAINMENT_TOLERANCE = 1e-7

# --- methods/decomposition/spatial_pricing.py ---

# A block may miss a constraint by this much, or by this share of a smaller range, since LP solutions lie on it.
SPATIAL_PRICING_ROW_SLACK = 1e-7

# --- methods/heuristics/annealing_kernel.py ---

# A smaller violation is the drift of incremental sums, in units of a row's largest coefficient.
ANNEALING_FEASIBILITY_TOLERANCE = 1e-7
# A smaller gain is such drift too, and makes no new best assignment.
ANNEALING_GAIN_TOLERANCE = 1e-12
# Incremental sums drift, which must not drop a whole argument to the step below.
ANNEALING_FLOOR_TOLERANCE = 1e-9
# A smaller share of change is what rounding leaves where a swap cancels, and is not passed on.
ANNEALING_CHANGE_TOLERANCE = 1e-14

# --- methods/heuristics/gradient_descent.py ---

# A point whose violation is no more than this is as good as feasible, so submitting it costs little.
DESCENT_ORIGIN_TOLERANCE = 0.01

# --- methods/spatial/expand.py ---

# A side this narrow, as a share of its ends, has too few digits left to be split again.
REGION_WIDTH_TOLERANCE = 1e-11
# An integer this near to a whole number is off by the LP's tolerances alone, so no split is made there.
REGION_INTEGRALITY_TOLERANCE = 1e-7

# --- methods/spatial/region_lp.py ---

# In a range of 1, this is more than the LP's tolerances can move a bound.
REGION_LP_MARGIN = 1e-7
# The share of the size of a row's terms that rounding may leave where they cancel.
REGION_ROW_ROUNDING_TOLERANCE = 1e-13
# The share of a constraint's slack that its row gets. The rest is left for the LP's own error.
REGION_ROW_SIDE_MARGIN = 1e-3
# A bound on an integer that passes a whole number by less than this does not cut it off.
REGION_INTEGER_ROUNDING_TOLERANCE = 1e-6

# --- methods/spatial/search.py ---

# A constraint may be missed by this much, or by this share of a smaller range, since LP solutions lie on it.
SPATIAL_CONSTRAINT_SLACK = 1e-7

# --- methods/spatial/symbolic_bounds.py ---

# The share of the size of its terms by which rounding may move a symbolic bound.
SYMBOLIC_ROUNDING_TOLERANCE = 1e-13

# --- methods/spatial/units.py ---

# A budget is loosened by this share of its largest number, so that rounding cuts off no point on it.
CIRCUIT_BUDGET_SLACK = 1e-9

# --- methods/state.py ---

# Objective and bound count as equal within this, which is the solvers' own absolute gap.
ABSOLUTE_GAP_TOLERANCE = 1e-6
# Floating-point solvers cannot tell objectives apart that differ by this share of their terms.
OBJECTIVE_RESOLUTION_TOLERANCE = 1e-9

# --- methods/trees/depth_first.py ---

# Keeps a price's step above zero where the bound is zero.
TREE_PRICE_ROOM_MARGIN = 1e-9

# --- methods/trees/messages.py ---

# The share of a row's terms that rounding may add to their sum, which must not cut off a bin.
TREE_ROW_ROUNDING_TOLERANCE = 1e-14

# --- modeling/precision/relaxation.py ---

# The residual of a sum reaches this share of its size, so that a solver can tell its two ends apart.
SUM_RESIDUAL_MARGIN = 2e-6

# --- modeling/precision/tables.py ---

# A value is moved this share of the sum's size from the walls of its cell, which no solver's tolerance bridges.
SUM_TABLE_MARGIN = 1e-3

# --- modeling/writer/standalone.py ---

# Wider than the solvers' integrality tolerance, as a share of a feature's range.
FORMULATE_SPLIT_MARGIN = 2e-5

# --- presolve/outputs.py ---

# A limit on a curve's argument moves in by this much, so that the comparison with the curve holds after rounding.
OUTPUT_PRESOLVE_MARGIN = 1e-9

# --- solvers/backends/lp.py ---

# An LP with no columns counts as met within this, which is HiGHS's own default.
LP_FEASIBILITY_TOLERANCE = 1e-7

# --- solvers/backends/rays.py ---

# A ray may break a constraint by this share of its terms, which is rounding.
RAY_SLACK = 1e-9
# A step below this is the solver's noise, and no ray.
RAY_STEP_TOLERANCE = 1e-9

# --- solvers/combinatorial/knapsack.py ---

# As a share of a constraint's largest weight, this is above the rounding of a sum over many items.
KNAPSACK_FEASIBILITY_TOLERANCE = 1e-9
# A smaller pivot, as a share of a constraint's largest weight, is rounding noise.
KNAPSACK_PIVOT_TOLERANCE = 1e-11
# The share of a violation that rounding in the sum of the flips may leave uncovered.
KNAPSACK_RELIEF_TOLERANCE = 1e-11

# --- solvers/dense/branch_and_bound.py ---

# A choice this near to one of its sides is made. It is above the simplex method's feasibility tolerance.
DENSE_INTEGRALITY_TOLERANCE = 1e-7

# --- solvers/dense/simplex.py ---

# In a range of 1, this is well above rounding and below what a solution may miss a constraint by.
SIMPLEX_FEASIBILITY_TOLERANCE = 1e-8
# A smaller reduced cost counts as zero. Adding it to each ratio breaks ties towards large pivots.
SIMPLEX_OPTIMALITY_TOLERANCE = 1e-10
# Dividing by a smaller pivot would cost half of the digits.
SIMPLEX_PIVOT_TOLERANCE = 1e-8
# The tableau is never refactorised, so a solve whose checksum is off by more is not trusted.
SIMPLEX_DRIFT_TOLERANCE = 1e-7
# A smaller entry of the tableau is rounding noise, and cannot relieve a violation.
SIMPLEX_ZERO_TOLERANCE = 1e-14

# --- solvers/numerics/penalties.py ---

# A column this near to a bound is at it, and pays no penalty. The rest is the solver's rounding.
PENALTY_AT_BOUND_TOLERANCE = 1e-9

# --- solvers/numerics/repair.py ---

# The solvers' own feasibility tolerance. It shrinks with the range of a column or row that is smaller than 1.
FEASIBILITY_TOLERANCE = 1e-6
# What rounding may add, as a share of the terms' size.
REPAIR_ROUNDING_TOLERANCE = 5e-13
# Where the terms of a model cancel, its output moves in steps, and no input may bring it closer than this share.
REPAIR_OUTPUT_TOLERANCE = 1e-10
# The rounding of an output, as a share of its terms' size: some last bits, since it passes through several layers.
REPAIR_CANCELLATION_TOLERANCE = 16 * 2.0**-52

# --- solvers/numerics/scaling.py ---

# An entry that can move its scaled row by less than this is dropped.
SCALING_NEGLIGIBLE_TOLERANCE = 1e-9
# A solver overlooks a scaled cost below this, so what its column could still gain is taken off the bound.
REDUCED_COST_TOLERANCE = 1e-6
# A column that moves the objective by less than this, the absolute gap of a solve, needs no visible cost.
SCALING_EFFECT_TOLERANCE = 1e-6
# A number below this share of the largest beside it is rounding noise.
SCALING_NOISE_TOLERANCE = 1e-15
# The rounding in a row's activity, as a share of its terms' size: the last two bits of a float.
ROW_ROUNDING_TOLERANCE = 4 * 2.0**-52

# --- solvers/numerics/threshold_bounds.py ---

# How far inside its threshold bounds a column is put, as a share of its size, unless clipping will do.
THRESHOLD_COLUMN_MARGIN = 1e-8
# The same for an expression, which is placed by an LP and so needs the LP's tolerance.
THRESHOLD_ROW_MARGIN = 1e-6
# Within this share of its size from a wall, a value is on it but for an LP's rounding.
THRESHOLD_WALL_TOLERANCE = 1e-12
# It is, if that number is within this share of the column's size.
THRESHOLD_ROUND_TOLERANCE = 1e-14
# A row that a move violates by less than this share of its terms does not block the move. That is only rounding.
THRESHOLD_BLOCKING_TOLERANCE = 1e-13
# The share of a column's size by which a wall retreats from a point that cannot pass it.
THRESHOLD_RETREAT_MARGIN = 2e-7

# --- solvers/program/magnitudes.py ---

# Every solver reads a cost or a bound of this size as infinite.
INFINITE = 1e20
# HiGHS rejects the matrix from here on, and SCIP stops propagating such values.
SOLVER_LARGEST_COEFFICIENT = 1e15
# The least value of HiGHS's `small_matrix_value`: coefficients up to it are dropped.
TINY_COEFFICIENT = 1e-12
# Up to this, HiGHS and SCIP drop a coefficient by default.
DEFAULT_SMALL_COEFFICIENT = 1e-9
# In a program with integers, bounds not far above this make every solver miss solutions.
FAR_BOUND = 1e9
# A dropped coefficient is harmless if it moves its row by no more than the solvers' feasibility tolerance.
DROPPED_COEFFICIENT_TOLERANCE = 1e-6

# --- solvers/program/propagate.py ---

# A bound on an integer this near to a whole number is that number, as it is for the solvers.
FBBT_INTEGRALITY_TOLERANCE = 1e-6
# An implied bound is loosened by this share of its row's terms, so that rounding cuts off no feasible point.
FBBT_ROUNDING_SLACK = 1e-15

# --- solvers/program/quadratic.py ---

# With a unit diagonal, an eigenvalue within this of zero for each column of the form is only rounding.
EIGENVALUE_TOLERANCE = 1e-14
