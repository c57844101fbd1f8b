"""The smallest sizes at which a kernel fails, and what they have in common."""

from collections.abc import Callable

Sizes = dict[str, int]

#: `None` if the inputs cannot be made at those sizes, or the reference cannot take them.
Fails = Callable[[Sizes], bool | None]


def _around_tiles(most: int) -> list[int]:
    powers = [1 << k for k in range(most.bit_length())]
    return sorted(
        {n for power in powers for n in (power, power + 1, 3 * power) if n <= most} | {most}
    )


def pattern(fails: Fails, sizes: Sizes, name: str, passing: int) -> str | None:
    """What is true of the extents at which it fails, and of no other that was tried."""
    extents = {*_around_tiles(max(passing, sizes[name])), passing, sizes[name]}
    outcomes = {extent: fails(sizes | {name: extent}) for extent in sorted(extents)}
    bad = [extent for extent, outcome in outcomes.items() if outcome]
    good = [extent for extent, outcome in outcomes.items() if outcome is False]
    if not (bad and good):
        return None
    if bad == [1]:
        return f"{name} is 1"
    # A kernel with a remainder loop may be right below one tile.
    later = [extent for extent in good if extent > bad[0]]
    tile = min((extent & -extent for extent in later), default=1)
    if all(extent % tile for extent in bad) and bad[0] <= tile + 1:
        return f"{name} is no multiple of {tile}"
    if later and all(
        (extent.bit_count() == 1) != own for extent, own in outcomes.items() if own is not None
    ):
        return f"{name} is no power of two"
    if bad[0] > good[-1]:
        return f"{name} is above {good[-1]}"
    return f"{name} is below {good[0]}" if bad[-1] < good[0] else None


def smallest(fails: Fails, sizes: Sizes) -> Sizes:
    for name in sizes:
        tried = (sizes | {name: extent} for extent in _around_tiles(sizes[name]))
        sizes = next((own for own in tried if fails(own)), sizes)
    return sizes
