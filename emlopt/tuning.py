"""The tuning constants of the core, each with its reason, under the file that uses it first.

They set how effort is spent. Run the benchmark's set for tuning after a change.
"""

# --- bounds/crown.py ---

# The terms behind a nonlinear node count as at most this multiple of its value, or depth would inflate them.
CROWN_MOST_CANCELLATION = 1e9
# A backward pass takes this many cache-sized chunks of weights at once, since each pass has a fixed cost in Python.
CROWN_CHUNKS_PER_PASS = 8

# --- bounds/fbbt.py ---

# FBBT may converge only in the limit, so after this many rounds it goes on only while it closes open sides.
FBBT_MOST_ROUNDS = 4
# OBBT is worth its time for this many columns that already have finite bounds.
OBBT_MOST_BOUNDED_COLUMNS = 32
# OBBT on columns that already have finite bounds needs quick LPs, which have at most this many nonzeros.
OBBT_MOST_NONZEROS = 3200

# --- bounds/flat_sides.py ---

# A threshold from this size up stands for infinity, as where a split only sets missing values apart.
FLAT_SIDE_INFINITE_THRESHOLD = 1e30

# --- bounds/probing.py ---

# Rows with more entries tie everything together, and say little about any one column.
PROBING_MOST_ROW_ENTRIES = 6
# Boxes are propagated together up to this many columns and nonzeros in all, which limits the memory.
PROBING_ENTRIES_AT_ONCE = 1_000_000

# --- encode/bilinear.py ---

# An integer factor with at most this many values gets one piece for each, which makes its products exact.
MCCORMICK_SMALL_DOMAIN = 16
# A piece is cut only if it is this many times longer than that tolerance, so that its parts can be told apart.
MCCORMICK_SHORTEST_PIECE = 10
# Cuts this share of a piece to either side of a solution close in on it faster than bisection would.
MCCORMICK_SIDE_CUT_SHARE = 0.125
# A solution within this share of a piece's end gets no cut of its own, which would leave a sliver.
MCCORMICK_NEAR_END_SHARE = 0.01
# A square starts with this many evenly spread tangents, which hold it to 1/256 of its range's width squared.
TANGENT_FIRST_COUNT = 9
# On an open side, the first tangents reach this far, which suits data of ordinary size.
TANGENT_FIRST_REACH = 10.0
# The reach grows by this factor each time the relaxation is unbounded, so that a few rounds span every scale.
TANGENT_REACH_GROWTH = 100
# Tangents from farther out have constants past 1e14, which solvers cannot work with.
TANGENT_MOST_REACH = 1e7

# --- encode/breakpoints.py ---

# Few neurons have a kink in range, so a step may take this many times the cache-sized chunk of its worst case.
BREAKPOINT_CHUNKS_AT_ONCE = 4
# In the size of a step, this many tree nodes count as one number, since a box reaches few of them.
BREAKPOINT_TREE_NODES_PER_ENTRY = 8

# --- encode/conditioning.py ---

# In a smaller range than this, the solvers' absolute tolerances are a noticeable share.
CONDITIONING_LEAST_RANGE = 1e-2
# A larger range than this comes with coefficients so small that solvers overlook them.
CONDITIONING_MOST_RANGE = 1e4
# A range that lies more than this many times its width from zero loses its digits to the offset.
CONDITIONING_MOST_OFFSET = 1e3
# HiGHS drops a coefficient from 1e-9 down.
CONDITIONING_LEAST_COEFFICIENT = 1e-7
# A row grows by at most this factor to save a small coefficient, so that its other ones stay usable.
CONDITIONING_LARGEST_FACTOR = 2.0**30
# In judging whether a range is mere rounding, a column counts as at least this large, since it may lie near 0.
CONDITIONING_LEAST_SIZE = 1e-3

# --- encode/neuron_obbt.py ---

# For one evaluation, in LPs times their nonzeros: about ten seconds. Unlike a time limit, it is repeatable.
OBBT_MOST_WORK = 3e6

# --- encode/piecewise.py ---

# Each halving can double the binaries, so a piece stops at 4,096 parts and its remaining error is reported.
CHORD_MOST_HALVINGS = 12

# --- encode/graph_writer.py ---

# Each big M is at least this share of the neuron's range. HiGHS's presolve loses solutions to a tiny one.
RELU_LEAST_BIG_M = 1e-4

# --- encode/trees.py ---

# The tight rows grow with the square of a tree's size, so a larger tree gets the plain ones.
TREE_MOST_NODES_FOR_TIGHT_ROWS = 512

# --- methods/budget.py ---

# The searches gain little from more threads than this.
DEFAULT_MOST_THREADS = 8

# --- methods/decomposition/blocks.py ---

# Each round of pricing searches every block's box, which is fast only in so few dimensions.
BLOCK_MOST_DECISIONS = 4
# With fewer blocks, one search of them all together costs less than many rounds of pricing.
DECOMPOSITION_FEWEST_BLOCKS = 3

# --- methods/decomposition/branch_and_price.py ---

# A dive ends once its bound has crossed this share of the gap, since the best-bound node is then more promising.
PRICE_DIVE_GAP_SHARE = 0.3
# A linking constraint without a price must still hold, so it counts with this share of the objective's range.
PRICE_LEAST_CONSTRAINT_WEIGHT = 1e-2
# A violation that is worth less than this share of the allowed gap is not worth branching on.
PRICE_NEGLIGIBLE_VIOLATION_SHARE = 0.1
# Where pricing is a search, a repair costs less than a node, so it is tried within this many allowed gaps.
PRICE_REPAIRABLE_VIOLATION_GAPS = 10
# Exact pricing is dear and one branching seldom prunes, so only one level of the tree in this many insists on it.
PRICE_EXACT_LEVEL_PERIOD = 4

# --- methods/decomposition/column_generation.py ---

# Column generation tails off, and the bound is valid whenever it stops.
PRICE_MOST_ROUNDS = 150
# Pricing by search is dear, so it leaves this share of the allowed gap between the bound and the master's value.
PRICE_TARGET_SHARE_IF_SEARCHED = 0.3
# Pricing on cells is cheap, so it leaves at most this share.
PRICE_TARGET_SHARE_IF_PIECEWISE = 0.05
# The cells of few blocks are cheaper still to make precise, so the share is at most the blocks' number over this.
PRICE_TARGET_BLOCKS = 10_000
# Columns that together gain less than this share of the target are not worth another master LP.
PRICE_LEAST_GAIN_SHARE = 0.1
# While the prices still move, pricing need only be this many times finer than the distance that is left.
PRICE_PRECISION_RATIO = 20

# --- methods/decomposition/combinations.py ---

# Each combination is a curve to list and to price, so a block with more than this is left to other methods.
BLOCK_MOST_COMBINATIONS = 64
# Each piece of each combination holds a square of slopes, so this limit on a batch's slopes bounds the memory.
COMBINATIONS_MOST_SLOPES = 600_000

# --- methods/decomposition/count_branching.py ---

# Blocks can stand in for each other only if their optima are about as far apart, so each such class has a count.
COUNT_CLASSES = 3
# The classes are set by this many blocks that are nearest to changing sides, since the branching is about those.
COUNT_MARGINAL_BLOCKS = 20
# So many samples of a block's range locate its two optima well enough, as any threshold between them is valid.
COUNT_GRID_POINTS = 25
# A point within the typical jump over this of a block's best one belongs to the same optimum.
COUNT_JUMP_DIVISOR = 5

# --- methods/decomposition/master.py ---

# With few linking constraints, the blocks form this many bundles, so that the LP stays small however many they are.
MASTER_BUNDLES = 32
# Bundles need many rounds to meet more linking constraints than this, so each block is then a bundle of its own.
MASTER_MOST_BUNDLED_CONSTRAINTS = 8
# The first cost of a unit of slack, in ranges of the objective. An LP bears its square, to which it may be raised.
MASTER_PENALTY = 1e3

# --- methods/decomposition/method.py ---

# So many nodes show whether branching on single blocks gets anywhere.
PRICE_FIRST_NODES = 4
# Exact pieces make one small MILP, so branch and price hands over early.
PRICE_NODES_IF_EXACT = 40
# Other pieces need many MILPs in turn, so it stays longer with those.
PRICE_NODES_IF_INEXACT = 600
# Once the MILP has the pieces, branch and price goes on with this weight.
PRICE_WEIGHT_AFTER_HANDOVER = 0.1
# A MILP over so many pieces is slow to find good solutions.
CORE_FEWEST_PIECES = 2000
# A core holds the pieces whose reduced cost is within these shares of the allowed gap, in turn.
CORE_GAP_SHARES = (0.1, 0.5, 2.5)
# A core that takes longer than this is no shortcut.
CORE_SECONDS = 2.0

# --- methods/decomposition/piecewise_relaxation.py ---

# A split makes this many parts, which divides a quadratic error by 16.
CELL_SPLIT_PARTS = 4
# The error in the outputs counts this little beside the distance, so that it only decides between cells that touch.
CELL_TIE_BREAK_WEIGHT = 1e-9

# --- methods/decomposition/spatial_pricing.py ---

# The points that each block's store starts with. A Sobol sequence is balanced at a power of two.
SPATIAL_PRICING_SAMPLES = 128
# The store keeps the points of this many searches, since older ones suit prices that are long past.
SPATIAL_PRICING_MOST_FOUND = 128
# Sampling this many blocks at a time bounds the memory, and the time between two checkpoints.
SPATIAL_PRICING_BLOCKS_AT_ONCE = 200
# A pricing that takes more rounds is too slow to repeat at each set of prices, and is given up.
SPATIAL_PRICING_MOST_ROUNDS = 200
# The blocks share one pool, so each adds this many rounds to that limit.
SPATIAL_PRICING_ROUNDS_PER_BLOCK = 2
# The corners double with each side, so further decisions repeat the pattern of this many.
SPATIAL_PRICING_CORNER_SIDES = 6
# The most that a pricing may be off, as a share of a block's range of cost, so that its bound is of use.
SPATIAL_PRICING_GAP_SHARE = 1e-3
# The boxes of a block are cheap, so a worker gets as many as it has room to split.
SPATIAL_PRICING_BATCH_SIZE = 256
# Each part of a split range has at least this share of it, so that branching always makes progress.
SPATIAL_PRICING_LEAST_PART_SHARE = 0.1

# --- methods/driver.py ---

# A flat curve turns a small gap in its value into a large one in its argument, and a steep one does the reverse.
INNER_GAP_SHARE = 0.05
# How often a method that was asked for by name looks whether it is compiled.
COMPILER_POLL_SECONDS = 0.25

# --- methods/heuristics/annealing.py ---

# The walk has this share of the time limit. The rest is for checking its solution.
ANNEALING_TIME_SHARE = 0.9
# The moves grow with the pairs of groups, and each is tried about this often.
ANNEALING_STEPS_PER_PAIR = 200
# Holds a walk without a time limit to about a minute.
ANNEALING_MOST_STEPS = 20_000_000
# The temperature falls in at least this many stages, so that each fall is small.
ANNEALING_STAGES = 100
# The kernel cannot be stopped, so a stage is held to about 20 ms.
ANNEALING_MOST_STAGE_STEPS = 10_000
# Random assignments that give each unit's spread, of which only the scale matters.
ANNEALING_SAMPLES = 12
# If this many short walks do not meet the constraints, the problem is left to other methods.
ANNEALING_MOST_SAMPLE_WALKS = 2000
# This many are made even past the deadline, since they are quick and may give the only solution.
ANNEALING_LEAST_SAMPLE_WALKS = 50
# As a share of a random move's change. A warmer walk is nearly random.
ANNEALING_FIRST_TEMPERATURE = 0.2
# As a share of a random move's change, before the quench. A colder walk hardly moves.
ANNEALING_LAST_TEMPERATURE = 0.007
# At the start and at the end, as shares of a unit's spread. It lets terms that are nearly the least count.
ANNEALING_MINIMUM_BLUR = (0.1, 0.003)
# The same for a floor, which is flat between its steps and so needs a wider blur.
ANNEALING_FLOOR_BLUR = (1.5, 0.2)
# Most is decided while it is warm, so only this last share of the walk is quenched.
ANNEALING_QUENCH_SHARE = 0.15
# The quench cools by this further factor, so that the walk ends in a local minimum.
ANNEALING_QUENCH_FACTOR = 0.05
# Swaps cannot change how many groups a place has, so reaching the constraints takes many single moves.
ANNEALING_SINGLE_SHARE_IF_INFEASIBLE = 0.4
# Some single moves are always tried, to see whether they fit again, and they never crowd out the swaps.
ANNEALING_SINGLE_SHARE_RANGE = (0.005, 0.45)
# A kind of move that was never tried is taken to keep the constraints this often.
ANNEALING_PRIOR_ALLOWED_SHARE = 0.1
# The share of single moves before any have been counted.
ANNEALING_FIRST_SINGLE_SHARE = 0.3
# Enough random moves between two samples that nearly every group has moved.
ANNEALING_SAMPLE_STEPS_PER_GROUP = 5
# With about this few groups, the barriers are as high as a random move's change, so the walk starts that warm.
ANNEALING_FEW_GROUPS = 10
# A soft floor divides by its blur, so a unit that never varied gets this spread.
ANNEALING_LEAST_SPREAD = 1e-9
# Its schedule is made for nearly all of the time, and on such problems the exact methods find little.
ANNEALING_WEIGHT = 30.0
# The nominal seconds of one move.
ANNEALING_MOVE_SECONDS = 2e-6

# --- methods/heuristics/annealing_kernel.py ---

# The share of a step that a soft floor pays for coming close to it. It is below 1, so that reaching it still gains.
ANNEALING_SOFT_FLOOR_SHARE = 0.95
# Until the constraints hold, the violation is annealed at this temperature, to leave its local minima.
ANNEALING_VIOLATION_TEMPERATURE = 0.05
# Late in the search only a swap of alike groups is a small enough step, so this share of the moves are such.
ANNEALING_ALIKE_SWAP_SHARE = 0.5
# Groups are alike within a window of this share of their order, which leaves each many partners.
ANNEALING_WINDOW_SHARE = 0.25
# That window is wider by this many groups, so that it holds some even where there are few.
ANNEALING_LEAST_WINDOW = 4
# A term this many blurs above the least adds too little to a soft minimum to be worth its exponential.
ANNEALING_BLUR_REACH = 8

# --- methods/heuristics/assignment.py ---

# With fewer groups there are so few assignments that branch and bound needs no local search.
ASSIGNMENT_FEWEST_GROUPS = 6
# Places from rows are given up if the table of groups by places would have this many cells for each binary.
ASSIGNMENT_MOST_CELLS_PER_BINARY = 20

# --- methods/heuristics/completion.py ---

# Takes the place of a missing bound in a minimum, where an infinite one would make NaN.
COMPLETION_OPEN_BOUND = 1e30

# --- methods/heuristics/gradient_descent.py ---

# The descent only has to find a good basin, since the repair and the exact methods go on from there.
DESCENT_STEPS = 60
# The starts together may evaluate about this many columns and neurons in a step, which keeps the descent brief.
DESCENT_WORK_A_STEP = 40_000
# Even a large problem gets a few starts, since one alone often ends in a poor local optimum.
DESCENT_FEWEST_STARTS = 4
# More starts than this seldom find another basin.
DESCENT_MOST_STARTS = 192
# A repair costs more than a step, so only this many of the best points are submitted.
DESCENT_SUBMISSIONS = 3
# From this many columns on, a repair can take all the time that there is.
DESCENT_MANY_COLUMNS = 10_000
# The first step moves this share of each variable's range, so that a start can cross the box.
DESCENT_FIRST_STRIDE = 0.3
# The stride shrinks geometrically by this factor in all, so that the points settle.
DESCENT_STRIDE_DECAY = 0.01
# The newest gradient's weight in the momentum. It is higher than Adam's usual one, since the steps are few.
DESCENT_MOMENTUM_RATE = 0.4
# The newest gradient's least weight in the mean square, so that the scaling follows the changing multipliers.
DESCENT_MEAN_SQUARE_RATE = 0.1
# The multipliers take this share of the usual update, as they are updated at every step and would oscillate.
DESCENT_MULTIPLIER_RATE = 0.3
# The quadratic penalty on the scaled constraints, which must outweigh an objective that is scaled to a range of 1.
DESCENT_PENALTY = 10
# Points are ranked by objective plus this times their scaled violation, since a repair will cost some objective.
DESCENT_MERIT_PENALTY = 3

# --- methods/heuristics/neighbourhoods.py ---

# Many short subproblems gain more than a few long ones.
LNS_SUBPROBLEM_SECONDS = 0.5
# A subproblem gets this much more for each column, since even one that is fixed takes time to read.
LNS_SECONDS_A_COLUMN = 5e-5
# In head starts. Most problems are proven by then, and on the others there is a solution to improve.
LNS_DELAY = 8.0
# The search proves nothing, so it gets less time than an exact method.
LNS_WEIGHT = 0.3
# With no time limit, it ends after so many tries in a row that found nothing.
LNS_MOST_FAILURES = 50
# So few decisions are free at first that the subproblem is easy.
LNS_FIRST_FREE_DECISIONS = 6
# The first box lets each decision move this share of its range, which leaves most neurons stable.
LNS_FIRST_BOX_SHARE = 0.1
# A neighbourhood that was solved in time grows by this factor, as a larger one holds more.
LNS_GROWTH = 1.4
# One that was not shrinks by this factor, so that about half of the subproblems are solved.
LNS_SHRINKAGE = 0.7
# An equation with fewer terms than this most likely defines a continuous input, which must then stay free to follow.
LNS_SHORT_EQUATION_TERMS = 8
# In an assignment, at most this many groups are freed for each unit of size, so that crowded places stay easy.
LNS_GROUPS_A_DECISION = 3

# --- methods/jit_cache/background.py ---

# A marker that is older than this is of a process that died before it had the lock.
COMPILER_STARTING_SECONDS = 3.0
# A job that keeps dying, say for lack of memory, is given up.
COMPILER_MOST_STARTS = 3

# --- methods/milp/model.py ---

# OBBT on the neurons may take this share of the time that is left, since the MILP needs the rest.
NEURON_OBBT_SHARE = 0.2
# Past this, tighter neurons seldom win the time back.
NEURON_OBBT_SECONDS = 20.0

# --- methods/milp/graph_relaxation.py ---

# So many neurons and nodes of trees take about a tenth of a second to write, after which the deadline is checked.
ENCODING_ENTRIES_AT_ONCE = 1_000_000

# --- methods/milp/refinement.py ---

# Refinement by LP ends when this many rounds have gained little.
REFINEMENT_LP_PATIENCE = 3
# Within this gap, the solver's heuristics are not worth their time.
REFINEMENT_NEARLY_OPTIMAL_GAP = 0.02
# An inexact relaxation is solved to this share of the gap. The rest is room for the distance to a true solution.
REFINEMENT_INEXACT_GAP_SHARE = 0.5
# Rounds of LP that gain less than this share of the allowed gap are not worth repeating.
REFINEMENT_LP_LEAST_ALLOWANCE_SHARE = 0.1
# Nor are those that close less than this share of the distance to the incumbent.
REFINEMENT_LP_LEAST_DISTANCE_SHARE = 0.02
# A strict solve divides the gap by this, since the usual one left the repaired solution outside it.
REFINEMENT_STRICT_GAP_DIVISOR = 10

# --- methods/scheduler.py ---

# A slice lasts this share of the solve's age, so that changes of turn cost little and come soon enough.
SLICE_SHARE = 0.125
# The searches look at the clock about this often.
SHORTEST_SLICE_SECONDS = 0.02
# Ctrl-C and a method that has just been compiled wait no longer than this.
LONGEST_SLICE_SECONDS = 0.5
# A further exact method joins after so many head starts at the earliest, and then once in each doubling of the time.
FIRST_RESERVE_DELAY = 2.0
# A run below this momentum has stalled.
STALLED_MOMENTUM = 0.5
# Asking whether a method is compiled reads the disk, so it is done this seldom.
READINESS_SECONDS = 1.0
# With no time limit, a stalled search holds back the error of another method for this long, and not for ever.
ERROR_PATIENCE_SECONDS = 5.0

# --- methods/spatial/branching_scores.py ---

# A row that is slack in the LP may still be violated in truth, so every row has about this price at least.
BRANCHING_LEAST_ROW_PRICE = 1e-3

# --- methods/spatial/expand.py ---

# In multiplications, of which a core does a few billion a second. Without its LP a region has only a weak bound.
REGION_LP_WORK_LIMIT = 2e10
# In multiplications. OBBT can stop at any point, so it gets about a tenth of a second.
REGION_OBBT_WORK_LIMIT = 3e8
# In multiplications. The search on one LP is depth first, so it must soon give way to better regions.
REGION_BRANCHING_WORK_LIMIT = 6e8
# About what the two LPs of a neuron take, to foresee whether OBBT fits in its work limit.
REGION_OBBT_PIVOTS_PER_NEURON = 20
# The symbolic bounds do not count their work, so each edge of the circuit is charged this many multiplications.
REGION_WORK_PER_EDGE = 10
# A node of a tree is charged more than an edge, because its branch is hard to predict.
REGION_WORK_PER_TREE_NODE = 20
# What allocating and copying cost for a region of any size, in multiplications.
REGION_OVERHEAD_WORK = 2e4
# A box whose sides are all below this share of their ranges gets an LP, as splitting has not made it stable.
REGION_NARROW_BOX_SHARE = 0.01
# A box narrowed to this share of its volume has gained as much as by splits, so it is bounded again whole.
REGION_RETRY_VOLUME = 0.25
# If no split can help, any clear narrowing is worth bounding the box again.
REGION_RETRY_VOLUME_IF_NO_SPLIT = 0.9
# A curve or a product of trees is exact once they are, so trees go first unless they score this many times less.
BRANCHING_TREE_PREFERENCE = 10

# --- methods/spatial/method.py ---

# Symbolic bounds are dense, so past this many columns and neurons a region costs more than a node of the MILP.
SPATIAL_MOST_UNITS = 8000

# --- methods/spatial/pool.py ---

# Past this, the worst regions go first: they close soonest, so the pool stops growing.
POOL_MOST_BYTES = 400 * 2**20
# Small searches never need more room than this, and larger ones grow it.
POOL_FIRST_CAPACITY = 256

# --- methods/spatial/region_lp.py ---

# The steps of a wider integer are below the LP's tolerances, so the LP's own search does not branch on it.
REGION_MOST_INTEGER_STEPS = 1e9
# A row is scaled by at least this share of its terms, so that scaling does not blow up their rounding.
REGION_ROW_LEAST_SCALE = 1e-6

# --- methods/spatial/search.py ---

# Repairing LP solutions runs in Python and often fails, so it may take only this share of the time.
SPATIAL_REPAIR_SHARE = 0.15
# The nominal seconds of one such repair.
SPATIAL_REPAIR_SECONDS = 0.005
# A larger LP is left to a sparse solver, whose pivots are then cheaper.
SPATIAL_MOST_TABLEAU_ENTRIES = 2**22
# An easy problem is proven within this time, and a polish would only slow it.
POLISH_DELAY_SECONDS = 0.03
# Within this share of each range few neurons are unstable, so that a box is solved at once.
POLISH_REACH_SHARE = 0.05
# Enough steps of that reach to cross a whole range.
POLISH_MOST_STEPS = 30
# The polish needs no proof, so the search on each of its LPs is little more than a dive.
POLISH_MOST_LP_NODES = 20
# The polish skips what cannot gain this share of the objective, and leaves it to the search.
POLISH_GAP = 1e-3
# One round for a small box and one for its halves, after which moving the box gains more.
POLISH_ROUNDS = 2
# Both halves of a box fit in one round.
POLISH_BATCH_SIZE = 2
# A step that gains less than this share of the objective is within the default gap, and ends the polish.
POLISH_LEAST_GAIN_SHARE = 1e-4
# The regions of the first round. Later rounds get about twice what a worker managed in the last.
SPATIAL_FIRST_BATCH_SIZE = 16
# In a long chain the bound stands still for a while although the search is getting on, so it has this weight.
LONG_CHAIN_WEIGHT = 20.0
# A chain with fewer neurons may be easy for the MILP, which then keeps its share.
LONG_CHAIN_FEWEST_NEURONS = 180

# --- methods/spatial/symbolic_bounds.py ---

# Each further pass turns the lines below the ReLUs towards where the bound was reached, at the cost of the first.
SYMBOLIC_BOUND_PASSES = 2
# The share of the way that such a line turns. A whole turn would overshoot, since the point moves with it.
SYMBOLIC_SLOPE_STEP = 0.7

# --- methods/spatial/trees.py ---

# Thresholds vote in this many buckets of a feature's range, which finds their median without sorting.
TREE_SPLIT_BUCKETS = 32

# --- methods/spatial/units.py ---

# Every bound on a unit prices in each budget, a row of the decisions alone, so only the first few are used.
CIRCUIT_MOST_BUDGETS = 4
# Pricing a budget into a bound takes time in the square of the decisions.
CIRCUIT_MOST_BUDGETED_DECISIONS = 32

# --- methods/spatial/wiring.py ---

# A decision with a wider range counts as unbounded: a float can hardly tell its whole numbers apart.
CIRCUIT_LARGEST_RANGE = 1e15

# --- methods/spatial/workers.py ---

# The number of boxes grows exponentially with their sides, so past this many it is better to branch on neurons.
MOST_BOX_SIDES = 8
# The same limit for a long chain of models, where an early decision sways very many neurons.
MOST_BOX_SIDES_IF_DEEP = 16
# With more unstable neurons than this, splitting a box is cheaper than a search on its LP.
BOX_SEARCH_MOST_CHOICES = 45
# A wide box with more unstable neurons than this is split without an LP, which would seldom close it.
BOX_SEARCH_MOST_UNSTABLE = 60
# The search on a box's LP is thrown away if it does not end, so it is kept short.
BOX_SEARCH_MOST_LP_NODES = 1000
# After this many nodes on one LP, the open ones become regions and get tighter relaxations.
NEURON_SEARCH_MOST_LP_NODES = 5000
# Each round of OBBT costs two LPs a neuron, and the region's children get their own.
NEURON_SEARCH_OBBT_ROUNDS = 1
# OBBT costs two LPs a decision in every region, which only a few decisions repay.
REGION_OBBT_MOST_DECISIONS = 40
# How often the waiting thread looks at the deadline, which is about the length of a round.
WORKER_POLL_SECONDS = 0.02
# A round ends after this many multiplications, about 20 ms, so that the bound and the clock are seen often.
SPATIAL_ROUND_WORK = 6e7
# The nominal seconds of one counted multiplication.
SPATIAL_SECONDS_PER_WORK = 3.3e-10
# The nominal seconds that Python takes to deal out a round and gather it in.
SPATIAL_ROUND_OVERHEAD_SECONDS = 5e-4
# The lines that a worker has for new regions. A round ends once half are used, since one search can add hundreds.
WORKER_ROOM_FOR_CHILDREN = 1024

# --- methods/state.py ---

# A search aims at this share of the gap. The rest is room for repairing its solution.
GAP_SHARE = 0.9
# A solution that a method returns at the deadline may take these seconds more to repair.
REPAIR_GRACE_SECONDS = 0.2

# --- methods/trees/depth_first.py ---

# Another sweep follows one that closed this share of the gap, as a few more may then close the box.
TREE_SWEEP_LEAST_GAIN_SHARE = 0.2
# The share of a column's belief that stays with it, for the prices of rows to act on.
TREE_BELIEF_SHARE_FOR_ROWS = 0.5
# Message passing can creep on for long, and branching then gains more.
TREE_MOST_SWEEPS = 40
# Sweeps are judged against at most this share of the bound, since without an incumbent the gap is infinite.
TREE_SWEEP_GAP_CAP_SHARE = 0.1
# A price of zero has no scale, so its first step is one that can move the bound by this share of the gap.
TREE_PRICE_LEAST_STEP_SHARE = 0.02

# --- methods/trees/gather.py ---

# The search branches on one column at a time, so with more of them the MILP does better.
TREE_SEARCH_MOST_COLUMNS = 64
# Rows are priced one at a time, which gives weak bounds where there are many.
TREE_SEARCH_MOST_ROWS = 32
# Each sweep at the root visits every span, so this bounds its time and its memory.
TREE_SEARCH_MOST_SPANS = 3_000_000
# Before the bounds prune them. More would take seconds to lay out, only to exceed the spans.
TREE_SEARCH_MOST_NODES = 10_000_000

# --- methods/trees/messages.py ---

# In multiples of the room below the cutoff. A worse bin is ruled out anyway, and would only swell the messages.
TREE_BELIEF_CAP = 4
# A row's price changes little from sweep to sweep, so its line search starts with this share of it.
TREE_PRICE_FIRST_STEP_SHARE = 0.02
# Any price gives a valid bound, so the line search may stop early and go on in the next sweep.
TREE_PRICE_MOST_STEPS = 12
# The line search ends within this share of the price, since the next sweep moves it by more.
TREE_PRICE_PRECISION = 0.01
# Steps grow by this factor until they pass the best price, so that a distant one is soon reached.
TREE_PRICE_STEP_GROWTH = 3

# --- methods/trees/search.py ---

# Each level holds a copy of all messages, so this bounds the memory. A deeper box keeps the bound that it has.
TREE_SEARCH_MOST_LEVELS = 400
# A cell's own program is solved to this share of the gap, which is the part that the search leaves free.
TREE_CELL_GAP_SHARE = 0.1
# A round ends after this many visits to a leaf, about 20 ms, so that the bound and the clock are seen often.
TREE_ROUND_WORK = 2e6
# The nominal seconds of one visit to a leaf.
TREE_SECONDS_PER_WORK = 1e-8
# The nominal seconds that Python takes between two rounds.
TREE_ROUND_OVERHEAD_SECONDS = 2e-4

# --- methods/turns.py ---

# A run that is gaining has this many times its weight, which leaves the fallback nearly a quarter of a core of two.
GAINING_WEIGHT = 8.0
# One that has stalled has this many times. The fallback keeps its weight, since it shows no gain until it ends.
STALLED_WEIGHT = 0.4
# A run is gaining in full if, in the second half of its time, it cut the logarithm of the gap by this much.
FULL_GAIN = 0.2
# A run counts as gaining for this long, since nothing is known of it yet. Most problems that suit it end by then.
TRIAL_SECONDS = 0.1
# The leader's trial is a second longer on a problem with so many neurons, and grows with their square, as a MILP's time
# does at the least.
HEAD_START_NEURONS = 400
# So many nodes of trees are about as much work for a MILP as one neuron.
TREE_NODES_A_NEURON = 4
# By then any method that suits a problem has shown some gain.
LONGEST_HEAD_START_SECONDS = 3.0
# The other methods must have time left to make up for a poor choice of leader.
HEAD_START_SHARE = 0.2

# --- modeling/precision/cells.py ---

# Pairs of a point and a tree that are walked at once, which keeps the temporary arrays to a few megabytes.
CELL_CHUNK_ENTRIES = 2**18

# --- modeling/precision/noise.py ---

# Rounding follows the size of a model's terms, which varies little over the box, so a few points show it.
NOISE_SAMPLES = 8
# The evaluations of a batch share their model, so this many, evenly spread, speak for all.
NOISE_MOST_EVALUATIONS = 32
# A model's `rounding` is a limit for refusing an export. This share of it is still four standard deviations or more.
NOISE_LIKELY_SHARE = 0.25
# Noise is passed on through at most this many equations, products and models in turn, each a pass over the matrix.
NOISE_MOST_HOPS = 6
# A curve such as an exponential rounds in proportion to its value, by far less than this share.
NOISE_CURVE_SHARE = 1e-4
# A slope between two points counts only if they are this many times the noise apart. Else it is itself noise.
NOISE_LEAST_SECANT_RUN = 1e3

# --- modeling/precision/referee.py ---

# A solution moves inside its constraints and cells by these shares of the noise in turn, until the models agree.
REFEREE_INSET_SHARES = (0.0, 0.125, 1.0)
# The violation to mend is only rounding, which one Newton step mends unless the model then rounds otherwise.
REFEREE_MOST_STEPS = 2
# The steps stop at this share of the tolerances. Rounding would undo a closer approach.
REFEREE_TARGET_VIOLATION = 0.5
# Where constraints hold an expression on a threshold, its variables move by this share, which no constraint notices.
REFEREE_SHAKE_SHARE = 1e-13
# A variable counts as at least this large when it is shaken, so that one at zero moves too.
REFEREE_LEAST_SHAKEN_SIZE = 1e-3
# A shake lands on the wanted side of a threshold about every other time, and each costs a prediction.
REFEREE_MOST_SHAKES = 16

# --- modeling/precision/relaxation.py ---

# The residual of a discrete sum stays within this share of the sum's step, well short of its next value.
SUM_RESIDUAL_STEP_SHARE = 0.25
# Pins on more outputs than this would cost more than the problem itself.
ROUNDING_MOST_PINNED_OUTPUTS = 200

# --- modeling/precision/rounds.py ---

# Each round pins one rounding error. A solution that needs more has too many ties to settle.
ROUNDING_MOST_ROUNDS = 40
# After this long the referee judges each new solution at once, so that a stop loses little.
JUDGING_DELAY_SECONDS = 0.1
# It takes at most this share of the time for that, since only the last solution counts.
JUDGING_SHARE = 0.2
# The nominal seconds of judging one solution.
JUDGING_WORK = 0.01
# After Ctrl-C the referee gets this long, so that the best solution is kept.
SECONDS_AFTER_INTERRUPT = 0.2
# A true solution that is further than this share of the objective's range from the claimed one is worth another round.
ROUNDING_LARGE_LOSS_SHARE = 1e-4

# --- modeling/precision/tables.py ---

# Each point costs a binary and an evaluation by Pyomo. A larger sum is left to constraint generation.
SUM_TABLE_MOST_POINTS = 200
# Beyond this many binaries in all, the tables would cost more than the rounds that they save.
SUM_TABLE_MOST_POINTS_IN_ALL = 20_000

# --- modeling/precision/truth.py ---

# A pass settles one more link of a chain. In a longer one, what is left by then is rounding.
TRUTH_MOST_PASSES = 200

# --- modeling/solving.py ---

# A small model is read and bounded whatever the limit, so that its errors are still found.
READING_GRACE_SECONDS = 0.15
# Collecting the garbage of a large model takes 0.3 s at a stretch, which a limit of so few seconds cannot spare.
SHORT_LIMIT_SECONDS = 5.0
# Loading and checking a solution takes about this share of the time that reading took. The searches leave that.
CHECKING_SHARE = 0.6

# --- modeling/writer/formulation.py ---

# A constraint that is fewer times too large stays as the user wrote it, which is easier to read.
FORMULATE_LEAST_SCALING = 100

# --- presolve/joining.py ---

# A merged block is searched as a whole, at a cost that grows exponentially with its decisions.
JOINING_MOST_DECISIONS = 4
# Every bound on a merged block evaluates the graphs of all its members.
JOINING_MOST_EVALUATIONS = 16

# --- presolve/ordering.py ---

# A column about zero in the row of a sum, with less than this share of the sum's range, is only its rounding error.
COMPLETION_RESIDUAL_SHARE = 1e-3

# --- solvers/backends/highs.py ---

# From this size on, presolve and the root can go for tenths of a second without a look at the clock.
FEWEST_ENTRIES_FOR_THREAD = 10_000

# --- solvers/backends/highs_run.py ---

# Feasibility jump spends milliseconds whatever the size, which is more than a small program needs in all.
HIGHS_FEWEST_INTEGERS_TO_JUMP = 50

# --- solvers/backends/lp.py ---

# A smaller LP ends sooner than a callback that looks at the clock would pay.
LP_FEWEST_ENTRIES_TO_WATCH = 20_000

# --- solvers/backends/process.py ---

# From this size on, a solver can be overdue by more than it takes to start a process.
FEWEST_ENTRIES_FOR_PROCESS = 40_000

# --- solvers/backends/starts.py ---

# Completing a start is a search of its own, which must stay small beside the real one.
NODES_TO_COMPLETE_START = 500

# --- solvers/backends/watch.py ---

# The nominal seconds of work between two of a solver's callbacks.
CALLBACK_WORK = 1e-3

# --- solvers/clock.py ---

# The nominal seconds of work between two checkpoints.
CHECKPOINT_WORK = 1e-3

# --- solvers/combinatorial/knapsack.py ---

# A few pivots for each row are usual, so this many means cycling.
KNAPSACK_PIVOTS_PER_ROW = 100

# --- solvers/combinatorial/packing.py ---

# The search settles most cases at once or not for very long, so past this the MILP takes over.
PACKING_MOST_NODES = 100_000

# --- solvers/dense/branch_and_bound.py ---

# Holds the tableaus of one search to 128 MB.
DENSE_MOST_STACK_ENTRIES = 2**24
# Strong branching is dear, so a pseudocost is trusted once it has been measured this often.
RELIABLE_PSEUDOCOST_COUNT = 2
# Keeps a side that gains nothing from hiding what the other side gains, in their product.
PSEUDOCOST_LEAST_GAIN = 1e-6
# Strong branching stops once the work limit has fallen by this factor, so that the rest goes to nodes.
STRONG_BRANCHING_WORK_DIVISOR = 2

# --- solvers/dense/simplex.py ---

# A solve that takes more pivots than this for each variable is cycling.
SIMPLEX_PIVOTS_PER_VARIABLE = 10
# What a pivot costs apart from its multiplications, which is most of it in a tiny LP.
SIMPLEX_PIVOT_OVERHEAD_WORK = 500

# --- solvers/numerics/cover_cuts.py ---

# Each round costs a MILP solve and may cut off only one point, so the rounds must end somewhere.
COVER_CUTS_MOST_ROUNDS = 200

# --- solvers/numerics/hull.py ---

# Past this many dimensions, a hull has too many facets to list.
HULL_MOST_FACET_DIMENSIONS = 6
# Qhull splits a flat face into simplices. Their equations agree to this many decimals, and are kept once.
HULL_FACET_DECIMALS = 12
# The cost of the coordinate whose extent is sought: so far below that of distance, 1, that nearness comes first.
HULL_EXTENT_COST = 1e-4

# --- solvers/numerics/penalties.py ---

# A scaled entry is a penalty if it is this many times those of the tight, or else the other, columns in its line.
PENALTY_RATIO = 1e5

# --- solvers/numerics/repair.py ---

# A repair stops at this share of the tolerances, which leaves room for the user's own arithmetic.
REPAIR_TARGET_VIOLATION = 0.01
# Newton's method converges in a few steps or not at all. A piecewise linear model may need one for each kink.
REPAIR_MOST_STEPS = 12
# Moving a nonlinear input over its whole range costs this many times the range of the objective.
REPAIR_MOVE_COST = 1e3
# Solutions are taken to differ by at most this many times the outputs' part of the objective.
FINE_RANGE_OUTPUT_FACTOR = 100
# The fine range is at least this share of the objective's, since a solver resolves little less.
FINE_RANGE_LEAST_SHARE = 1e-4
# Iterative refinement magnifies an LP until its worst violation has this size, far above a solver's tolerance.
REPAIR_VISIBLE_VIOLATION = 1e-3
# Magnified more than this, the rounding in an LP's sides would look like violations.
REPAIR_MOST_MAGNIFICATION = 1e6
# No side is magnified beyond this, which is well short of what solvers read as infinite.
REPAIR_LARGEST_SIDE = 1e15

# --- solvers/numerics/scaling.py ---

# Ranges and coefficients between 1 and this are left alone.
SCALING_COMFORTABLE_RANGE = 1024.0
# Solvers take a reduced cost of up to 1e-6 for zero, however far its column can move. Costs are kept well above that.
SCALING_LEAST_COST = 1e-4
# Costs up to this are left alone, since scaling them down would hide the small ones.
SCALING_COMFORTABLE_COST = 1e6
# Small costs are lifted only until the largest reaches this, where its rounding nears the solvers' tolerances.
SCALING_LARGEST_COST = 1e9
# The same limit for a big-M, which stays large so that the continuous columns in its row keep their tolerance.
SCALING_LARGEST_BIG_M = 1e9
# A range counts as at least this share of its ends, so that scaling does not blow up their rounding.
SCALING_LEAST_RANGE_SHARE = 1e-6
# A column's size is passed on through at most this many rows. Each costs a pass over the matrix.
SCALING_MOST_HOPS = 4

# --- solvers/numerics/second_opinion.py ---

# A second opinion on infeasibility may take as long as the first run and this much more, since it lacks presolve.
EXTRA_SECONDS_IF_INFEASIBLE = 0.2
# One on an optimum gets less, since it starts from that solution.
EXTRA_SECONDS_IF_OPTIMAL = 0.1
# It gets no more than this in all, so that it does not double the time of a long solve.
MOST_SECONDS_IF_OPTIMAL = 0.5

# --- solvers/numerics/threshold_bounds.py ---

# A sum rounds as its terms do, so it counts as this share of their size even where they cancel.
THRESHOLD_TERMS_SHARE = 1e-5
# A wall may be meant as a round number of this many digits, which the user's constraints then name.
THRESHOLD_ROUND_DIGITS = 10
# The cost of missing a margin, far above that of moving an input over its whole range, which is 1.
THRESHOLD_SHORTFALL_COST = 1e3
# Crossing a wall changes the function's value, so it costs far more than missing a margin.
THRESHOLD_CROSSING_COST = 1e5
# The objective only breaks ties between moves: it must not pull a column back to its wall.
THRESHOLD_OBJECTIVE_WEIGHT = 0.01

# --- solvers/program/propagate.py ---

# FBBT may converge only in the limit, so it stops after this many sweeps unless open bounds are still closing.
FBBT_MOST_SWEEPS = 12
# Bounds that are lines are tightened very often, so they get only the first sweeps, which gain most.
FBBT_LINE_SWEEPS = 3
# A range that keeps this share of its width has not shrunk enough to be worth another sweep.
FBBT_STALLED_SHARE = 0.99
# Past this, a bound is of no use to a solver, and feedback between rows could grow it without end.
FBBT_LARGEST_BOUND = 1e18
# A product is measured in the units of both its factors, so its bound can be of use far beyond theirs.
FBBT_LARGEST_PRODUCT_BOUND = 1e25
