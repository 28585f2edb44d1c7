# All of the library, with its internals visible. The command and some tests link to this.
add_library(symcoll_internal STATIC
  base/error.c base/options.c base/process.c base/settings.c base/thread.c base/types.c
  base/crew.c base/topology.c base/version.c base/wait.c

  bootstrap/address.c bootstrap/file_store.c bootstrap/handshake.c bootstrap/host.c
  bootstrap/gather.c bootstrap/last_thread.c
  bootstrap/launcher.c bootstrap/life.c bootstrap/meeting.c bootstrap/memfd.c bootstrap/peer.c
  bootstrap/service.c

  memory/device_ranges.c memory/headroom.c memory/heap.c memory/heap_view.c memory/host_provider.c
  memory/mapping.c

  core/admission.c core/call.c core/diagnosis.c core/exchange.c core/failure.c core/family.c
  core/formation.c core/group.c core/header.c core/queue.c core/recording.c
  core/recording_groups.c core/segment.c core/showing.c
  core/cores.c core/domains.c core/summaries.c core/turn.c core/work.c
  core/hosts.c core/roll_call.c core/worker.c

  engines/host/distance.c engines/host/engine.c engines/host/helpers.c engines/host/inline.c
  engines/host/one_shot.c engines/host/pair.c engines/host/pull.c engines/host/selection.c
  engines/host/staged.c
  engines/host/staging.c engines/host/two_shot.c

  engines/dry/engine.c engines/dry/ledger.c engines/dry/outputs.c engines/dry/provider.c

  window/access.c window/dry.c window/one_sided.c window/rendezvous.c window/signals.c window/view.c
  window/remote.c window/window.c

  messages/link.c messages/messages.c messages/remote_link.c messages/shortcut.c
  messages/transfers.c messages/watch.c

  ops/batch.c ops/dynamic.c ops/entry.c ops/low_contention.c ops/on_device.c ops/run.c

  api/coalesced.c api/collectives.c api/create.c api/describe.c api/dry.c api/groups.c api/memory.c
  api/names.c api/shrink.c api/split.c api/subgroups.c api/work.c)
target_include_directories(symcoll_internal PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(symcoll_internal PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
# Left to itself, GCC clears and copies small things with `rep`, which is slow to start.
include(CheckCCompilerFlag)
check_c_compiler_flag(-mstringop-strategy=libcall SYMCOLL_HAS_STRINGOP_STRATEGY)
if(SYMCOLL_HAS_STRINGOP_STRATEGY)
  target_compile_options(symcoll_internal PRIVATE -mstringop-strategy=libcall)
endif()

# Sources of the library that alone see the headers of an optional dependency.
function(symcoll_add_module name headers)
  add_library(symcoll_${name} OBJECT ${ARGN})
  target_include_directories(symcoll_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include ../..)
  target_include_directories(symcoll_${name} SYSTEM PRIVATE ${headers})
  target_sources(symcoll_internal PRIVATE $<TARGET_OBJECTS:symcoll_${name}>)
endfunction()

add_subdirectory(kernels)
add_subdirectory(network)
add_subdirectory(modules/hwloc)
add_subdirectory(modules/pmix)
add_subdirectory(modules/ucx)
add_subdirectory(engines/network)
add_subdirectory(engines/cuda)
add_subdirectory(tensor)
add_subdirectory(trace)
add_subdirectory(tuning)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(engines/cuda/loader.c PROPERTIES
  COMPILE_DEFINITIONS SC_LIBRARY_FROM_PROGRAM="${bin_to_lib}")
if(SYMCOLL_WITH_CUDA)
  add_subdirectory(modules/cuda)
endif()

# Both public libraries are one merged object whose internal names are local, so that not even
# static linking can make them clash with a program's.
set(merged ${CMAKE_CURRENT_BINARY_DIR}/symcoll.o)
add_custom_command(OUTPUT ${merged} DEPENDS symcoll_internal
  COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:symcoll_internal> -o ${merged}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${merged})
add_custom_target(symcoll_merged DEPENDS ${merged})

function(symcoll_add_library target kind public_name)
  add_library(${target} ${kind} ${merged})
  add_library(symcoll::${public_name} ALIAS ${target})
  add_dependencies(${target} symcoll_merged)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME symcoll EXPORT_NAME ${public_name} LINKER_LANGUAGE C)
  target_include_directories(${target} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${target} PRIVATE -pthread ${CMAKE_DL_LIBS})
endfunction()

symcoll_add_library(symcoll SHARED symcoll)
symcoll_add_library(symcoll_static STATIC static)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/symcoll.map)
set_target_properties(symcoll PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})
# The service thread runs the library's code until the process ends, so dlclose must not unload it.
target_link_options(symcoll PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)

include(${PROJECT_SOURCE_DIR}/cmake/install.cmake)
