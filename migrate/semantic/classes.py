"""Class families: what an attribute of an instance or class can be."""

import ast
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from migrate.semantic import scopes, tree
from migrate.semantic.scopes import Binding
from migrate.semantic.tree import Function
from migrate.semantic.values import UNKNOWN, Instance, Method, Value

if TYPE_CHECKING:
    from migrate.semantic.origins import Origins


class Classes:
    def __init__(self, origins: "Origins") -> None:
        self.origins = origins

    def field(self, owner: Instance | ast.ClassDef, name: str) -> Iterator[Value]:
        instance = owner if isinstance(owner, Instance) else Instance(owner)
        found: list[Value] = []
        for each in self.possible_classes(instance):
            holders = (scopes.scope(base).bindings.get(name) for base in self.ancestry(each))
            found += [v for binding in next(filter(None, holders), []) for v in self.origins.bound(binding)]
        for value in found:
            if not isinstance(value, Function):
                yield value
            elif "property" in (decorators := {tree.last_name(each) for each in value.decorator_list}):
                yield from self.origins.returned(value)
            elif "classmethod" in decorators or (owner is instance and "staticmethod" not in decorators):
                yield Method(value)
            else:
                yield value
        stores = self.stores(instance, name) if owner is instance else []
        for binding in stores:
            yield from self.origins.bound(binding)
        if not found and not stores:
            yield UNKNOWN
        else:
            yield from self._set_from_outside(instance, name)

    def _set_from_outside(self, instance: Instance, name: str) -> Iterator[Value]:
        """As in `data.mean = mean` and `Data.MEAN = mean`."""
        family = {base for each in self.possible_classes(instance) for base in self.ancestry(each)}
        pattern = rf"\.{re.escape(name)}(?=\s*=[^=])(?<!self\.{re.escape(name)})"
        for module in self.origins.program.mentioning(pattern, near=instance.of, is_pattern=True):
            for store in module.attributes.get(name, ()):
                if isinstance(store.ctx, ast.Store) and not scopes.name_of(store):
                    owners = {
                        each.of if isinstance(each, Instance) else each
                        for each in self.origins.of(store.value)
                    }
                    yield from self.origins.assigned(store) if owners & family else ()

    def stores(self, instance: Instance, name: str) -> list[Binding]:
        """Where the instance's methods assign or change an attribute."""
        family = {base for each in self.possible_classes(instance) for base in self.ancestry(each)}
        methods = [
            each for cls in sorted(family, key=tree.order) for each in cls.body if isinstance(each, Function)
        ]
        return [b for m in methods for b in scopes.scope(m).bindings.get(f"{scopes.self_name(m)}.{name}", ())]

    def ancestry(self, cls: ast.ClassDef) -> list[ast.ClassDef]:
        """The class, then its bases in the project."""
        found = [cls]
        for each in found:
            bases = (
                v
                for base in each.bases
                for v in self.origins.with_mutations(base)
                if isinstance(v, ast.ClassDef)
            )
            found += [base for base in bases if base not in found]
        return found

    def possible_classes(self, instance: Instance) -> frozenset[ast.ClassDef]:
        def descendants() -> Iterator[ast.ClassDef]:
            yield instance.of
            for reference in self.origins.calls.references(instance.of):
                if isinstance(child := tree.parent(reference), ast.ClassDef) and reference in child.bases:
                    yield from self.possible_classes(Instance(child, or_subclass=True))

        return (
            self.origins.once(instance, descendants) | {instance.of}
            if instance.or_subclass
            else frozenset([instance.of])
        )
