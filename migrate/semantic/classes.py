"""Class hierarchies: what an attribute of an instance or class can be."""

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
    """Resolves attributes through the project's base classes and subclasses."""

    def __init__(self, origins: "Origins") -> None:
        self.origins = origins

    def field(self, owner: Instance | ast.ClassDef, name: str) -> Iterator[Value]:
        """Yield the values that an attribute of the instance or class may have."""
        instance = owner if isinstance(owner, Instance) else Instance(owner)
        found: list[Value] = []
        for cls in self.possible_classes(instance):
            holders = (scopes.scope(base).bindings.get(name) for base in self.ancestry(cls))
            found += [
                value for binding in next(filter(None, holders), []) for value in self.origins.bound(binding)
            ]
        for value in found:
            if not isinstance(value, Function):
                yield value
            elif "property" in (
                decorators := {tree.last_name(decorator) for decorator in value.decorator_list}
            ):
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
        """Yield the values that code outside the class assigns, as in `data.mean = mean`."""
        family = self.family(instance)
        pattern = rf"\.{re.escape(name)}(?=\s*=[^=])(?<!self\.{re.escape(name)})"
        for module in self.origins.program.mentioning(pattern, near=instance.of, is_pattern=True):
            for store in module.attributes.get(name, ()):
                if isinstance(store.ctx, ast.Store) and not scopes.name_of(store):
                    owners = {
                        owner.of if isinstance(owner, Instance) else owner
                        for owner in self.origins.of(store.value)
                    }
                    yield from self.origins.assigned(store) if owners & family else ()

    def stores(self, instance: Instance, name: str) -> list[Binding]:
        """Return the bindings with which the instance's methods assign or mutate an attribute."""
        family = self.family(instance)
        methods = [
            member
            for cls in sorted(family, key=tree.order)
            for member in cls.body
            if isinstance(member, Function)
        ]
        return [
            binding
            for method in methods
            for binding in scopes.scope(method).bindings.get(f"{scopes.self_name(method)}.{name}", ())
        ]

    def family(self, instance: Instance) -> set[ast.ClassDef]:
        """Return the classes that the instance may have, and all their bases in the project."""
        return {base for cls in self.possible_classes(instance) for base in self.ancestry(cls)}

    def ancestry(self, cls: ast.ClassDef) -> list[ast.ClassDef]:
        """Return the class, followed by its bases in the project."""
        found = [cls]
        for current in found:
            bases = (
                value
                for base in current.bases
                for value in self.origins.with_mutations(base)
                if isinstance(value, ast.ClassDef)
            )
            found += [base for base in bases if base not in found]
        return found

    def possible_classes(self, instance: Instance) -> frozenset[ast.ClassDef]:
        """Return the classes that the instance may have, with subclasses if it allows them."""

        def descendants() -> Iterator[ast.ClassDef]:
            yield instance.of
            for reference in self.origins.calls.references(instance.of):
                if isinstance(child := tree.parent(reference), ast.ClassDef) and reference in child.bases:
                    yield from self.possible_classes(Instance(child, or_subclass=True))

        return (
            self.origins.memo(instance, descendants) | {instance.of}
            if instance.or_subclass
            else frozenset([instance.of])
        )
