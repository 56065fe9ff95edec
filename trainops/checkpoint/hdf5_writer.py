"""Writing format 1. Names go in sorted order and nothing has a time, so equal states give equal bytes."""

import io
import posixpath
from collections import deque
from typing import BinaryIO

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5p, h5s, h5t

from trainops.base.dtypes import BOOL, Array
from trainops.base.hdf5 import create_hdf5, hdf5_type, reporting_damage
from trainops.base.keys import RUN_STATE
from trainops.checkpoint import layout
from trainops.checkpoint.base import TensorType, bytes_of, checksum_of
from trainops.checkpoint.contents import Contents
from trainops.checkpoint.hdf5_carry import Carrier
from trainops.checkpoint.hdf5_reader import CHECKSUM_DTYPE, CHECKSUM_NAME, Hdf5Checkpoint
from trainops.checkpoint.hdf5_tree import Node, assign, build_tree, encoded, move, tie


def write(binary_file: BinaryIO, contents: Contents) -> None:
    with create_hdf5(binary_file) as file:
        file.attrs[layout.FORMAT_ATTRIBUTE] = np.int64(layout.FORMAT)
        file.attrs[layout.STEP_ATTRIBUTE] = np.int64(contents.step)
        if isinstance(carry := contents.carry, Hdf5Checkpoint):
            with reporting_damage(carry.path):
                carrier = Carrier(carry, file)
                _Writer(file, contents, carrier).write(build_tree(carry.names))
                carrier.finish()
        else:
            _Writer(file, contents, None).write(Node(is_group=True))


def rehearse(carry: Hdf5Checkpoint) -> None:
    """Fail if anything besides the tensors of `carry` cannot be carried."""
    if carry.others or carry.paths_with_attributes:
        stand_ins = dict.fromkeys(carry.entries, TensorType((), BOOL))
        write(io.BytesIO(), Contents(stand_ins, lambda key: np.array(False), 0, carry=carry))


class _Writer:
    def __init__(self, file: h5py.File, contents: Contents, carrier: Carrier | None) -> None:
        self._file = file
        self._contents = contents
        self._carrier = carrier
        self._notes = {RUN_STATE + name: text for name, text in contents.all_notes().items()}
        self._paths: dict[Node, str] = {}
        self._hard_links: dict[str, Node] = {}
        self._utf8_names = h5p.create(h5p.LINK_CREATE)
        self._utf8_names.set_char_encoding(h5t.CSET_UTF8)
        self._group_properties = h5p.create(h5p.GROUP_CREATE)
        self._group_properties.set_obj_track_times(False)
        self._dataset_properties = h5p.create(h5p.DATASET_CREATE)
        self._dataset_properties.set_obj_track_times(False)
        self._scalar = h5s.create(h5s.SCALAR)

    def write(self, root: Node) -> None:
        move(root, self._contents.moved)
        for key in sorted([*self._contents.entries, *self._notes]):
            assign(root, key, self._same_data)
        for key, first in self._contents.ties.items():
            tie(root, key, first)
        self._record(root, "/")
        # Soft links wait until last, when it is known where their targets have gone.
        hard, soft = deque([("/", root)]), deque[tuple[str, Node | None, str]]()
        while hard or soft:
            if hard:
                folder, group = hard.popleft()
                ready = []
                for name, (node, target) in sorted(group.members.items()):
                    if node and target is None:
                        ready.append((posixpath.join(folder, name), node))
                    elif target is not None:
                        soft.append((posixpath.join(folder, name), node, target))
            else:
                path, node, target = soft.popleft()
                ready = [(path, node)] if node and node not in self._paths else []
                if not ready:
                    self._link_softly(path, node, target)
            for path, node in ready:
                if node.is_group and node not in self._paths:
                    hard.append((path, node))
                self._link(path, node)

    def _link(self, path: str, node: Node) -> None:
        name = encoded(path)
        if node in self._paths:
            self._file.id.links.create_hard(name, self._file.id, encoded(self._paths[node]), self._utf8_names)
        elif node.is_group:
            h5g.create(self._file.id, name, self._utf8_names, self._group_properties)
        elif node.new_key is not None:
            data = self._data(node.new_key)
            if node.new_key in self._notes:
                stored = h5t.py_create(data.dtype)
            elif self._carrier and node.source:
                stored = self._carrier.replacement_type(node.source, path, data.dtype)
            else:
                stored = hdf5_type(data.dtype)
            space = h5s.create_simple(data.shape)
            dataset = h5d.create(
                self._file.id, name, stored, space, self._dataset_properties, self._utf8_names
            )
            dataset.write(h5s.ALL, h5s.ALL, data, stored)
            self._write_checksum(dataset, checksum_of(bytes_of(data)))
        else:
            assert self._carrier and node.source
            checksum = self._carrier.source.checksum_at(node.source)
            copy = self._carrier.copy(node.source, path, self._utf8_names)
            if checksum:
                self._write_checksum(copy, checksum)
        self._record(node, path)

    def _record(self, node: Node, path: str) -> None:
        self._hard_links[path] = node
        if node not in self._paths:
            self._paths[node] = path
            if self._carrier and node.source:
                self._carrier.inherit(node.source, path)

    def _link_softly(self, path: str, node: Node | None, target: str) -> None:
        meant = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
        if node and self._hard_links.get(meant) is not node:
            target = self._paths[node]
        self._file.id.links.create_soft(encoded(path), encoded(target), self._utf8_names)

    def _data(self, key: str) -> Array:
        if key not in self._notes:
            return self._contents.tensor(key)
        # A fixed-length string lies in the dataset itself, under its checksum, and cannot be empty.
        text = self._notes[key].encode(errors="surrogatepass") + b"\0"
        return np.array(text, h5py.string_dtype("utf-8", len(text)))

    def _same_data(self, first: str, second: str) -> bool:
        a, b = self._data(first), self._data(second)
        return (a.shape, a.dtype) == (b.shape, b.dtype) and np.array_equal(bytes_of(a), bytes_of(b))

    def _write_checksum(self, dataset: h5d.DatasetID, checksum: str) -> None:
        stored = hdf5_type(CHECKSUM_DTYPE)
        attribute = h5a.create(dataset, CHECKSUM_NAME, stored, self._scalar)
        attribute.write(np.array(checksum, CHECKSUM_DTYPE), stored)
