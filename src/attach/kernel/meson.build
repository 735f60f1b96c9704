sources += files('cpu_watch.c', 'perf_ring.c', 'ring_heap.c', 'steady_stride.c', 'throttle.c')
if have_bpf
  sources += files('attach_points.c', 'captured_stack.c', 'kernel_types.c', 'kernel_version.c',
                   'loader.c', 'ring.c', 'ring_shards.c')
endif
