file(GLOB page_files CONFIGURE_DEPENDS page/*)
set(page_parts ${CMAKE_CURRENT_BINARY_DIR}/page_parts.h)
set(embed ${CMAKE_COMMAND} -DPAGE=${CMAKE_CURRENT_SOURCE_DIR}/page -DOUTPUT=${page_parts}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)
add_custom_command(OUTPUT ${page_parts} COMMAND ${embed} DEPENDS embed.cmake ${page_files})
execute_process(COMMAND ${embed} COMMAND_ERROR_IS_FATAL ANY) # linters need it before any build

add_library(symcoll_trace_tools STATIC
  parse.c job.c reader.c signature.c pairing.c ledger.c
  movement.c attendance.c replay.c cycles.c witness.c wording.c check.c
  estimate.c traffic.c report.c as_events.c as_json.c as_page.c as_text.c ${page_parts})
target_include_directories(symcoll_trace_tools PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(symcoll_trace_tools PUBLIC symcoll_cli_parts)

target_sources(symcoll_cli PRIVATE command.c)
target_link_libraries(symcoll_cli PRIVATE symcoll_trace_tools)
