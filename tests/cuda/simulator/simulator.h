/* A CUDA module with no GPU behind it: a stream is a thread, and device memory is a memfd. It also
 * implements device.h. An access that would poison a real context ends the process. */
#pragma once

#include "engines/cuda/module.h"

enum { SIMULATED_DEVICES = 2 };

/* For states that a real GPU cannot be held in. */

/* Each later kernel of this process calls this between passing its gate and doing its work. */
void simulate_slow_kernels(void (*pause)(void *), void *argument);
/* Likewise before each copy of the library's. */
void simulate_slow_copies(void (*pause)(void *), void *argument);
/* In this process so far. */
int simulated_kernels_run(sc_gate_kind kind);
int simulated_event_queries(void);
int simulated_unpinnings(void);
/* Allocations beyond this many bytes in the process fail. */
void simulate_capacity(size_t bytes);
/* The next attempts to add flags or a kernel to a stream succeed `count` times, and then fail. */
void simulate_fault_after(int count);
void *simulate_stream_on(int device);
/* Before any use of CUDA: which GPU of the host this process knows as device 0. */
void simulate_gpu(int number);

/* Between the simulator's files. */
symcoll_status simulated_error(symcoll_status status, const char *message);
symcoll_status simulated_allocate(sc_cuda_mapping *mapping);
symcoll_status simulated_import(sc_cuda_mapping *mapping, int descriptor);
symcoll_status simulated_export(const sc_cuda_mapping *mapping, int *descriptor);
void simulated_unmap(const sc_cuda_mapping *mapping);
symcoll_status simulated_pin(int device, void *host, size_t bytes, void **on_device);
void simulated_unpin(int device, void *host);
int simulated_device_of(const void *pointer);
/* Ends the process unless these bytes are device memory, or pinned. */
void simulated_access(const void *pointer, size_t bytes);

symcoll_status simulated_find_stream(void *handle, int device, sc_cuda_stream *stream);
symcoll_status simulated_flags(const sc_cuda_stream *stream, const sc_flag_op *ops, int count);
symcoll_status simulated_copy(const sc_cuda_stream *stream, void *to, const void *from,
                              size_t bytes);
symcoll_status simulated_launch(const sc_cuda_stream *stream, const sc_job *job);
symcoll_status simulated_create_stream(int device, void **handle);
void simulated_destroy_stream(int device, void *handle);
symcoll_status simulated_create_event(int device, void **event);
void simulated_destroy_event(int device, void *event);
symcoll_status simulated_record_event(const sc_cuda_stream *stream, void *event);
symcoll_status simulated_await_event(const sc_cuda_stream *stream, void *event);
symcoll_status simulated_query_event(int device, void *event);
symcoll_status simulated_tie_to_graph(const sc_cuda_stream *stream, void (*ended)(void *),
                                      void *argument);

/* Adds `run` to a stream, or to the graph that it is captured in, with a copy of its argument. */
void simulated_step(void *handle, void (*run)(void *), const void *argument, size_t bytes);
/* The graph that a stream is being captured in, or NULL. */
struct recording **simulated_capture_of(void *handle);
uint64_t simulated_graph_id(const struct recording *self);
void simulated_graph_add(struct recording *self, void (*run)(void *), const void *argument,
                         size_t bytes);
symcoll_status simulated_repack(const sc_cuda_stream *stream, const sc_repacking *repacking);
void simulated_kernel(const sc_job *job);
