# The conformance tests across hosts: cases of the programs for one host, with their ranks spread
# over network namespaces. Any other case can be run so by hand, as NAME.hosts.
function(symcoll_test_across_hosts program)
  foreach(case IN LISTS ARGN)
    add_test(NAME ${program}.${case}.hosts COMMAND test_${program} ${case}.hosts)
    set_tests_properties(${program}.${case}.hosts PROPERTIES SKIP_RETURN_CODE 77 LABELS hosts)
  endforeach()
endfunction()

symcoll_add_test(wire.c INTERNAL)
if(CMAKE_CROSSCOMPILING)
  return()
endif()

symcoll_add_test(connecting.c INTERNAL)
symcoll_add_test(exits.c INTERNAL)
target_link_options(test_exits PRIVATE LINKER:--wrap=clock_gettime)
symcoll_add_test(outages.c)
symcoll_add_test(spanning.c)

symcoll_test_across_hosts(shapes mixed_buffers every_root)
symcoll_test_across_hosts(arithmetic every_pair_at_every_size)
symcoll_test_across_hosts(subgroups split_orders_by_key_then_rank members_that_disagree_are_told)
symcoll_test_across_hosts(coalesced every_operator disagreement_on_one_item)
symcoll_test_across_hosts(exchanges dynamic_results dynamic_capacity work_keeps_its_workspace_alive)
symcoll_test_across_hosts(tensor_results every_call)
symcoll_test_across_hosts(handles in_order_with_blocking_calls)
symcoll_test_across_hosts(messages blocking_on_both_sides in_order_within_a_tag
                          unmatched_payload_is_bounded a_queue_that_moves_is_not_late)
symcoll_test_across_hosts(signals each_signal_is_consumed_once atomic_add_loses_nothing)
symcoll_test_across_hosts(bounds offsets_are_checked)
symcoll_test_across_hosts(mismatch on_the_splits the_message_has_the_number_and_both_sides)
symcoll_test_across_hosts(lost killed exited destroyed_alone killed_before_joining_a_subgroup)
symcoll_test_across_hosts(late stopped_past_the_timeout)
