"""The largest inputs that we accept."""

MAX_YEARS = 200
MAX_ASSETS = 200
MAX_SCENARIOS = 2_000_000
MAX_VALUES = 1_000_000_000  # scenarios x years x series
MAX_GOALS = 2_000
MAX_UNPACKED_TABLE_BYTES = 8 * 2**30
MAX_SHEET_CELLS = 50_000_000
MAX_UNPACKED_STRATEGY_BYTES = 2**30


def check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise ValueError(f"too many {what}: {size:,}, and the limit is {limit:,}")


def check_market_size(n_scenarios: int, n_years: int, n_series: int) -> None:
    """Refuse a scenario set past our limits. Call it before allocating one."""
    check_size("scenarios", n_scenarios, MAX_SCENARIOS)
    check_size("years, the past included", n_years, 2 * MAX_YEARS)
    check_size("assets", n_series - 1, MAX_ASSETS)
    check_size("values (scenarios x years x series)", n_scenarios * n_years * n_series, MAX_VALUES)
