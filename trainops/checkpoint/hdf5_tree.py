"""The names in an HDF5 file, held in memory so that they can be rearranged before a save.

Several names can lead to one node. That is how a file ties weights, and edits keep the tie where they can.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import h5py
from h5py import h5l, h5o

from trainops.checkpoint.layout import VALUE
from trainops.errors import InputError

# Groups that link to each other twice over would give a tiny file any number of names.
_MOST_REPEATED_NAMES = 100_000


@dataclass(eq=False)
class Node:
    """A dataset, a group or a named type."""

    is_group: bool
    # The path, in the file that was read, of the object whose attributes (and data) this one takes.
    source: str | None = None
    members: dict[str, "Link"] = field(default_factory=dict)
    # The key of the new data that replaces the source's.
    new_key: str | None = None
    has_other_names: bool = False


class Link(NamedTuple):
    node: Node | None  # None where a soft link leads nowhere.
    soft_target: str | None = None


def encoded(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def decoded(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def read_tree(file: h5py.File) -> Node:
    root = Node(is_group=True, source=".")
    by_address = {h5o.get_info(file.id).addr: root}
    by_path = {"": root}
    soft_links: list[str] = []

    def link(path: str, address: int | None, soft_target: str | None = None) -> None:
        if node := by_address.get(address):
            node.has_other_names = True
        elif address is not None:
            is_group = isinstance(h5o.open(file.id, encoded(path)), h5py.h5g.GroupID)
            node = by_address[address] = by_path[path] = Node(is_group, source=path)
        parent, _, name = path.rpartition("/")
        by_path[parent].members[name] = Link(node, soft_target)

    found: list[tuple[bytes, int, int]] = []
    file.id.links.visit(lambda name, info: found.append((name, info.type, info.u)), info=True)
    for name, link_type, address in found:
        if link_type == h5l.TYPE_HARD:
            link(decoded(name), address)
        else:
            soft_links.append(decoded(name))
    for path in soft_links:
        link(path, _address(file, path), decoded(file.id.links.get_val(encoded(path))))
    return root


def _address(file: h5py.File, path: str) -> int | None:
    try:
        return int(h5o.get_info(file.id, encoded(path)).addr)
    except (KeyError, RuntimeError):  # A soft link that dangles, or goes round in a circle.
        return None


def leaves(root: Node, filename: os.PathLike[str]) -> Iterator[tuple[str, Link]]:
    """Every key that leads to something other than a group."""
    pending = [("", root, frozenset([root]))]
    seen: set[Node] = set()
    repeated = 0
    while pending:
        prefix, group, ancestors = pending.pop()
        repeated += len(group.members) if group in seen else 0
        if repeated > _MOST_REPEATED_NAMES:
            raise InputError(f"{filename}: links between groups repeat over {_MOST_REPEATED_NAMES:,} names")
        seen.add(group)
        for name, link in group.members.items():
            if link.node is None or not link.node.is_group:
                yield (prefix[:-1] if prefix and name == VALUE else prefix + name), link
            elif link.node not in ancestors:
                pending.append((f"{prefix}{name}/", link.node, ancestors | {link.node}))


def assign(root: Node, key: str, same_data: Callable[[str, str], bool]) -> None:
    """Give `key` new data. Its other names follow, unless one has been given different data."""
    groups, name = _locate(root, key)
    node = groups[-1].members.get(name, Link(None)).node
    if node and (node.new_key is None or same_data(node.new_key, key)):
        node.new_key = key
    else:
        groups, name = _locate(root, key, untie=True)
        groups[-1].members[name] = Link(Node(False, node.source if node else None, new_key=key))


def move(root: Node, moved: Mapping[str, str | None]) -> None:
    """Rename keys, all at once, and remove those that map to None."""
    places = {old: _locate(root, old, untie=True) for old in moved}
    links = {old: groups[-1].members.pop(name) for old, (groups, name) in places.items()}
    for old, (groups, _) in places.items():
        for parent, name, group in reversed(list(zip(groups, old.split("/"), groups[1:], strict=False))):
            if not group.members:
                parent.members.pop(name, None)
            elif list(group.members) == [VALUE]:
                parent.members[name] = group.members[VALUE]
    for old, new in moved.items():
        if new is not None:
            groups, name = _locate(root, new, untie=True)
            groups[-1].members[name] = links[old]
            # Where a whole group has moved, its attributes go with it.
            for group, former in zip(groups[:0:-1], places[old][0][:0:-1], strict=False):
                if group.source is None and not former.members:
                    group.source = former.source


def _locate(root: Node, key: str, *, untie: bool = False) -> tuple[list[Node], str]:
    """The groups from the root down to where `key` belongs, made as needed, and its name in the last.

    With `untie`, no other path leads through those groups.
    """
    *parents, name = key.split("/")
    groups = [root]
    for parent in parents:
        groups.append(_enter(groups[-1], parent, untie))
    while (node := groups[-1].members.get(name, Link(None)).node) and node.is_group:
        groups.append(_enter(groups[-1], name, untie))
        name = VALUE
    return groups, name


def _enter(parent: Node, name: str, untie: bool) -> Node:
    link = parent.members.get(name, Link(None))
    if link.node is None:
        group = Node(is_group=True)
    elif not link.node.is_group:
        group = Node(is_group=True, members={VALUE: link})
    elif untie and link.node.has_other_names:
        group = Node(is_group=True, source=link.node.source, members=dict(link.node.members))
        for member, _ in group.members.values():
            if member:
                member.has_other_names = True
    else:
        return link.node
    parent.members[name] = Link(group)
    return group
