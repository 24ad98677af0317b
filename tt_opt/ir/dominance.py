"""Which blocks of a region lead to which, and which lie on every path to which."""

from tt_opt.ir.core import Block, Region


def predecessors_in(region: Region) -> dict[Block, list[Block]]:
    found: dict[Block, list[Block]] = {block: [] for block in region.blocks}
    for block in region.blocks:
        for successor in block.last.successors if block.last else ():
            found.setdefault(successor, []).append(block)
    return found


def dominator_tree(region: Region) -> dict[Block, list[Block]]:
    """For each block that can be reached, those that it immediately dominates (Cooper, Harvey and Kennedy)."""
    order, predecessors = _postorder(region.block)
    number = {block: place for place, block in enumerate(order)}
    parent = {region.block: region.block}

    def meet(first: Block, second: Block) -> Block:
        while first is not second:
            if number[first] < number[second]:
                first = parent[first]
            else:
                second = parent[second]
        return first

    changed = True
    while changed:
        changed = False
        for block in order[-2::-1]:
            dominator, *others = (source for source in predecessors[block] if source in parent)
            for source in others:
                dominator = meet(dominator, source)
            changed |= parent.get(block) is not dominator
            parent[block] = dominator
    tree: dict[Block, list[Block]] = {block: [] for block in order}
    for block in order[-2::-1]:
        tree[parent[block]].append(block)
    return tree


def _postorder(entry: Block) -> tuple[list[Block], dict[Block, list[Block]]]:
    def successors(block: Block) -> list[Block]:
        return list(block.last.successors) if block.last else []

    order: list[Block] = []
    predecessors: dict[Block, list[Block]] = {entry: []}
    path = [(entry, successors(entry))]
    while path:
        block, remaining = path[-1]
        if not remaining:
            order.append(path.pop()[0])
            continue
        target = remaining.pop()
        if target not in predecessors:
            path.append((target, successors(target)))
        predecessors.setdefault(target, []).append(block)
    return order, predecessors
