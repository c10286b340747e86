"""The refactorings. Each module has `apply(work)`, which returns whether it has edited anything."""

from migrate.refactor.steps import (
    bind_thread_arguments,
    collapse_join,
    copy_helper,
    copy_into_branches_above,
    copy_into_branches_below,
    defer_variable_read,
    drop_inert_uses,
    hoist_producer,
    inline_reader,
    join_copies,
    keep_runner_local,
    make_resource_variable,
    move_read_below_runner,
    pass_to_inner_function,
    produce_listed_names,
    rename_inner_scope,
    spell_out_call,
    stack_list_early,
    unpack_tuple_parameters,
)

# The first that applies is taken, so those that edit least come first.
REFACTORINGS = (
    spell_out_call.apply,
    drop_inert_uses.apply,
    keep_runner_local.apply,
    inline_reader.apply,
    produce_listed_names.apply,
    bind_thread_arguments.apply,
    make_resource_variable.apply,
    defer_variable_read.apply,
    rename_inner_scope.apply,
    unpack_tuple_parameters.apply,
    move_read_below_runner.apply,
    stack_list_early.apply,
    join_copies.apply,
    collapse_join.apply,
    copy_into_branches_above.apply,
    copy_into_branches_below.apply,
    hoist_producer.apply,
)
# These are for a cluster that converts already, and make its diff smaller.
TIDYINGS = (pass_to_inner_function.apply,)
# And these let it batch first.
FOR_VECTORIZE = (copy_helper.apply,)
