"""Clients as advisers state them: in current money, with holdings by asset name."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from gbwm_gym.arrays import Array
from gbwm_gym.files import PathLike
from gbwm_gym.names import name_key
from gbwm_gym.problem.section import unknown
from gbwm_gym.strategies import Strategy

Place = Callable[[int], str]
NAME_COLUMNS = ("client", "client id", "id", "client name", "name", "account", "customer", "investor")
_WEIGHT_TOLERANCE = 0.005  # lets weights be rounded to a tenth of a percent
_MONEY_TOLERANCE = 0.001


@dataclass(frozen=True, eq=False)
class Clients:
    """Checked clients of one strategy. Make them with `Clients.of` or `Clients.read`.

    Attributes:
        year: `(n,)` years gone by since the plan's start.
        wealth: `(n,)` in current money, after the year's cash flow and before its goals.
        price_level: `(n,)` prices now over prices in year 0.
        holdings: `(n, n_assets)` weights. They may be unknown on a frontier market, where trading is free.
        place: names a client, by position, in messages.
    """

    names: Array
    year: Array
    wealth: Array
    price_level: Array
    holdings: Array | None
    place: Place = field(repr=False)

    @classmethod
    def of(
        cls,
        strategy: Strategy,
        year: ArrayLike,
        wealth: ArrayLike | None = None,
        holdings: Mapping[str, ArrayLike] | None = None,
        price_level: ArrayLike | None = None,
        names: ArrayLike | None = None,
        place: Place | None = None,
    ) -> Self:
        """From numbers or `(n,)` arrays. Holdings are money, or beside a wealth also weights or percent."""
        held = _by_asset(strategy, {} if holdings is None else holdings)
        given = [values for values in (year, wealth, price_level, *held) if values is not None]
        (n,) = np.broadcast_shapes((1,), *map(np.shape, given))
        labels = np.arange(1, n + 1) if names is None else np.broadcast_to(names, n)
        place = place or (lambda row: f"client {labels[row]}" if n > 1 else "")

        def column(name: str, values: ArrayLike) -> Array:
            numbers = np.broadcast_to(np.asarray(values, dtype=float), n)
            wrong = ~np.isfinite(numbers) | (numbers < 0)
            refuse(wrong, place, lambda row: f"{name} must be zero or more, not {numbers[row]:g}")
            return numbers

        years, horizon = column("year", year), strategy.problem.years
        rule = f"year counts the whole years since the plan's start, from 0 to {horizon}"
        refuse((years % 1 > 0) | (years > horizon), place, lambda row: f"{rule}, not {years[row]:g}")
        money = None if wealth is None else column("wealth", wealth)
        weights = None
        if held:
            amounts = [column(f"the holding of {a}", v) for a, v in zip(strategy.assets, held, strict=True)]
            money, weights = _wealth_and_weights(money, np.array(amounts).T, place)
        elif not strategy.problem.frontier:
            raise ValueError(f"the holdings are missing; the assets are {', '.join(strategy.assets)}")
        if money is None:
            raise ValueError("the wealth is missing")
        levels = None if price_level is None else column("the price level", price_level)
        return cls(labels, years.astype(int), money, _levels(strategy, years, levels, place), weights, place)

    @classmethod
    def read(
        cls,
        path: PathLike,
        strategy: Strategy,
        year: int | None = None,
        price_level: float | None = None,
        sheet: str | None = None,
    ) -> Self:
        """A table with a row for each client. `year` and `price_level` stand in for their columns."""
        from gbwm_gym.tables import read_table
        from gbwm_gym.tables.layout import is_unnamed

        table = read_table(path, sheet=sheet)
        label = table.find(*NAME_COLUMNS)

        def shared_or_column(name: str, shared: float | None) -> ArrayLike | None:
            if table.has(name) and shared is not None:
                raise ValueError(f"{table.source} has a column {name!r}, so leave out that option")
            return table.numbers(name) if table.has(name) else shared

        if (years := shared_or_column("year", year)) is None:
            raise ValueError(f"{table.source} has no column 'year'; add one, or give year (--year)")
        assets = [name for name in strategy.assets if table.has(name)]
        if table.has("wealth"):  # the sum is checked against it, so an empty cell can only mean none
            wealth, amounts = table.numbers("wealth"), [table.numbers(a, allow_missing=True) for a in assets]
            amounts = [np.nan_to_num(amount) for amount in amounts]
        else:
            known = {name_key(name) for name in (*assets, *NAME_COLUMNS, "year", "price_level")}
            for name in table.columns:
                if not (name_key(name) in known or is_unnamed(name) or table.is_words(name)):
                    raise ValueError(
                        f"{table.source}: {unknown('column', name, ['wealth', *strategy.assets])} "
                        "(other figures are ignored only beside a column 'wealth')"
                    )
            wealth, amounts = None, [table.numbers(name) for name in assets]
        names = table.text(label) if label else np.asarray(table.rows)
        if label:  # a row without a name is often a total
            refuse(names == "", lambda row: table.place(row, label), lambda _: "the cell is empty")
        table = replace(table, keys=(label,) if label else ())
        holdings, levels = (
            dict(zip(assets, amounts, strict=True)),
            shared_or_column("price_level", price_level),
        )
        return cls.of(strategy, years, wealth, holdings, levels, names, table.place)

    def __len__(self) -> int:
        return len(self.wealth)

    def __getitem__(self, chosen: Array) -> Self:
        rows = np.arange(len(self))[chosen]
        columns = {name: getattr(self, name)[rows] for name in ("names", "year", "wealth", "price_level")}
        holdings = None if self.holdings is None else self.holdings[rows]
        return replace(self, **columns, holdings=holdings, place=lambda row: self.place(int(rows[row])))


def refuse(wrong: Array, place: Place, cause: Callable[[int], str]) -> None:
    """Name the first client for whom `wrong` holds, and count the others."""
    if count := int(wrong.sum()):
        row = int(wrong.argmax())
        others = f" (and {count - 1:,} more like it)" if count > 1 else ""
        raise ValueError(f"{place(row)}{others}: {cause(row)}".removeprefix(": "))


def _by_asset(strategy: Strategy, holdings: Mapping[str, ArrayLike]) -> list[ArrayLike]:
    """In the strategy's order, with zero for an asset that is not named; empty if none is."""
    keys = [name_key(name) for name in strategy.assets]
    given: dict[str, ArrayLike] = {}
    for name, values in holdings.items():
        if name_key(name) not in keys:
            raise ValueError(unknown("asset", name, strategy.assets))
        if name_key(name) in given:
            raise ValueError(f"the holding of {name!r} is given twice")
        given[name_key(name)] = values
    return [given.get(key, 0.0) for key in keys] if given else []


def _wealth_and_weights(wealth: Array | None, amounts: Array, place: Place) -> tuple[Array, Array]:
    totals = amounts.sum(1)
    are_shares = (np.abs(totals - 1) <= _WEIGHT_TOLERANCE) | (np.abs(totals / 100 - 1) <= _WEIGHT_TOLERANCE)
    if wealth is None:
        doubt = "so they may be weights; give the wealth too"
        in_doubt = are_shares & (are_shares.mean() >= 0.5)
        refuse(in_doubt, place, lambda row: f"the holdings sum to {totals[row]:g}, {doubt}")
    money = totals if wealth is None else wealth
    refuse(
        ~are_shares & (np.abs(totals - money) > _MONEY_TOLERANCE * money),
        place,
        lambda row: (
            f"the holdings of the strategy's assets sum to {totals[row]:,.10g}, "
            f"which is neither 1, 100 nor the wealth, {money[row]:,.10g}"
        ),
    )
    amounts[totals == 0] = 1  # any weights describe a client who has nothing yet
    return money, amounts / amounts.sum(1, keepdims=True)


def _levels(strategy: Strategy, years: Array, levels: Array | None, place: Place) -> Array:
    problem = strategy.problem
    meaning = "prices now over prices in year 0, such as 1.25 after 25% inflation in all"
    nominal = problem.frontier is not None or problem.inflation == 0
    if levels is None:
        need = f"after year 0 the price level (--price-level) is needed: {meaning}"
        refuse((years > 0) & (not nominal), place, lambda _: need)
        return np.ones(len(years))
    # Wide enough for any inflation near the market's, and too narrow for an index or a percentage.
    means = getattr(getattr(strategy, "interface", None), "mean_returns", None)
    rate = problem.inflation if problem.inflation is not None else 0.025 if means is None else means[-1]
    usual, reach = (1 + rate) ** years, np.where(years > 0, np.minimum(1.3 * 1.08**years, 10), 1)
    wrong = (levels > usual * reach) | (levels < np.maximum(usual / reach, 0.6 * np.minimum(usual, 1)))
    refuse(
        wrong,
        place,
        lambda row: f"the price level in year {years[row]:g} cannot be {levels[row]:g}: it is {meaning}",
    )
    return levels
