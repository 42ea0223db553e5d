# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # 6. Classifiers: counterfactuals and adversarial examples
#
# *What is the smallest change of the input that changes the class?* Asked for a rejected applicant, the answer is an
# explanation. Asked for an image, it is an attack. It is the same optimisation model, and because the solver gives
# proofs, it can also show that no such change exists.

# %%
import numpy as np
import pyomo.environ as pyo
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import emlopt
from emlopt import plots

# %% [markdown]
# ## A counterfactual
#
# A bank has learned from generated loans whom to approve. Amounts are in thousands.

# %%
FEATURES = {"income": (15, 120), "debt": (0, 60), "loan": (5, 80), "age": (20, 70)}
lowest, highest = np.transpose(list(FEATURES.values()))

random = np.random.default_rng(0)
people = random.uniform(lowest, highest, (1500, 4))
income, debt, loan, age = people.T
strain = (debt + 0.6 * loan) / income - 0.004 * age + random.normal(0, 0.08, 1500)
verdicts = np.where(strain < 0.65, "approved", "rejected")
network = MLPClassifier(hidden_layer_sizes=(12,), learning_rate_init=0.02, random_state=0)
bank = make_pipeline(StandardScaler(), network).fit(people[:1200], verdicts[:1200])

applicant = {"income": 42.0, "debt": 25.0, "loan": 40.0, "age": 31.0}
print(f"Held-out accuracy {bank.score(people[1200:], verdicts[1200:]):.1%}.")
print(f"The applicant is {bank.predict([list(applicant.values())])[0]}.")

# %% [markdown]
# We minimise the effort of the changes, each split into a part up and a part down. The age is not the applicant's to
# change, and a higher income is harder to get than a smaller loan. A classifier's outputs are its probabilities, and
# `require_class` asks for a class outright.

# %%
EFFORT = {"income": 3.0, "debt": 2.0, "loan": 1.0, "age": 0.0}


def counterfactual_model():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(list(FEATURES), bounds=FEATURES)
    m.up, m.down = (pyo.Var(list(FEATURES), domain=pyo.NonNegativeReals) for _ in range(2))
    m.change = pyo.Constraint(list(FEATURES), rule=lambda m, f: m.x[f] == applicant[f] + m.up[f] - m.down[f])
    m.x["age"].fix(applicant["age"])
    m.verdict = emlopt.Predictor(bank, m.x)
    m.effort = pyo.Objective(expr=sum(EFFORT[f] * (m.up[f] + m.down[f]) for f in FEATURES))
    return m


def advice(m):
    changed = (f for f in FEATURES if abs(m.x[f].value - applicant[f]) > 1e-6)
    return ", ".join(f"{f} from {applicant[f]:g} to {m.x[f].value:.1f}" for f in changed)


loan_model = counterfactual_model()
loan_model.verdict.require_class("approved")
effort = emlopt.solve(loan_model).objective
counterfactual = [loan_model.x[f].value for f in FEATURES]
print(f"Change the {advice(loan_model)}, and you are {bank.predict([counterfactual])[0]}.")
plots.plot_slice(loan_model.verdict, output=0).save("06_counterfactual.png")

# %% [markdown]
# The cheapest counterfactual lies right on the border, at a probability of one half. It is true of this model, and
# might not survive the next training run.
#
# ## An adversarial example
#
# Now the handwritten digits that come with scikit-learn (Alpaydin and Kaynak, from the UCI repository): 8 by 8 pixels,
# here scaled from 0 to 1. How little must the pixels move for a 3 to be read as an 8?

# %%
images, digits = load_digits(return_X_y=True)
images = images / 16
reader = MLPClassifier(hidden_layer_sizes=(16,), learning_rate_init=0.02, random_state=0)
reader.fit(images[:1400], digits[:1400])
image = next(own for own in images[1400:][digits[1400:] == 3] if reader.predict([own])[0] == 3)
print(f"Held-out accuracy {reader.score(images[1400:], digits[1400:]):.1%}.")


def attack_model(target, most=0.3):
    m = pyo.ConcreteModel()
    m.pixel, m.radius = pyo.Var(range(64), bounds=(0, 1)), pyo.Var(bounds=(0, most))
    m.lighter = pyo.Constraint(range(64), rule=lambda m, i: m.pixel[i] >= image[i] - m.radius)
    m.darker = pyo.Constraint(range(64), rule=lambda m, i: m.pixel[i] <= image[i] + m.radius)
    m.reading = emlopt.Predictor(reader, m.pixel)
    m.reading.require_class(target)
    m.smallest = pyo.Objective(expr=m.radius)
    return m


m = attack_model(8)
attack = emlopt.solve(m)
fake = np.array([m.pixel[i].value for i in m.pixel])
print(attack)

figure, panels = plots.new_figure(3, panel=(3.2, 3.4))
panels[0].set_title(f"read as {reader.predict([image])[0]}")
panels[1].set_title(f"each pixel moves by at most {attack.objective:.3f}")
panels[2].set_title(f"read as {reader.predict([fake])[0]}")
for axes, pixels in zip(panels, (image, 0.5 + fake - image, fake), strict=True):
    axes.imshow(pixels.reshape(8, 8), cmap="Greys", vmin=0, vmax=1)
    axes.set_axis_off()
figure.save("06_attack.png")

# %% [markdown]
# ## A certificate
#
# Gradient descent can find such an attack too, but when it fails, that shows nothing. Here `infeasible` is a proof: of
# the infinitely many images within this radius, not one is read as an 8. (Strictly, `require_class` asks for a lead of
# 0.0001 in log-odds, since at a tie either class may win.) The proof is quick because so small a box leaves few neurons
# unstable.

# %%
safe = attack_model(8, most=0.5 * attack.objective)
certificate = emlopt.solve(safe)
print(certificate.status)
plots.plot_neurons(safe.reading).save("06_neurons.png")

# %% [markdown]
# ## Exercises
#
# 1. Ask for a probability of approval of at least 0.9, in place of `require_class`. How much more effort is that?
# 2. The applicant needs the full loan. Advice is also easier to follow if it is short, so allow only one feature to
#    change. (Use a binary for each feature.)
# 3. Find the radius within which the 3 is read as *no* other digit. Which digit is the nearest?
