"""A household's plan on US history since 1928, with more modest returns than that history had."""

from gbwm_gym import History, Problem, evaluate
from gbwm_gym.markets.resampling import block_bootstrap
from sb3_extensions import Settings, train

plan = Problem(
    years=20,
    initial_wealth=150_000,
    cash_flows=[{"first_year": 1, "last_year": 20, "amount": 12_000}],
    goals=[
        {"name": "University", "year": 10, "amount": 60_000, "utility": 1},
        {"name": "Retirement", "year": 20, "amount": 450_000, "utility": 3},
    ],
)
history = History.built_in().select(["stocks", "treasury_10y", "t_bills", "inflation"])
expected = {"stocks": 0.08, "treasury_10y": 0.04, "t_bills": 0.03, "inflation": 0.025}
scenarios = block_bootstrap(history, 4000, plan.years, expected_returns=expected)

# A tenth of the usual effort keeps the example short.
training = train(plan, scenarios, seed=0, settings=Settings(effort=0.1))
strategy, test = training.strategy, training.split.test
strategy.save("household.gbwm")

for name, candidate in {"trained strategy": strategy, **strategy.record.baselines}.items():
    print(
        f"{name:20} funds both goals in {evaluate(candidate, plan, test).success_rate:.0%} of test scenarios"
    )
print(*strategy.record.notes, sep="\n")
