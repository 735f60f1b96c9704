sources += files(
  'capture.c', 'cpu_ledger.c', 'ending.c', 'intake.c', 'jit_process.c', 'naming.c',
  'naming_calls.c', 'naming_jit.c', 'naming_rename.c', 'recorder.c', 'rotation.c', 'segment.c',
  'spool.c', 'stacks.c', 'tasks.c', 'wall.c', 'doctor/checks.c', 'doctor/trial.c', 'dump/dump.c',
  'dump/locks.c', 'dump/survey.c',
)
if have_bpf
  sources += files(
    'bpf/absence.c', 'bpf/event_loop.c', 'bpf/hang_mode.c', 'bpf/loop_watch.c',
    'probe/allocators.c', 'probe/binary.c', 'probe/bulletin.c', 'probe/code.c',
    'probe/command_files.c', 'probe/heap.c', 'probe/ifunc.c', 'probe/mapped.c', 'probe/markers.c',
    'probe/origins.c', 'probe/overhead.c', 'probe/placer.c', 'probe/plan.c',
    'probe/plan_allocators.c', 'probe/plan_specs.c', 'probe/preflight.c', 'probe/probe_mode.c',
    'probe/process.c', 'probe/results.c', 'probe/sites.c', 'probe/spec.c', 'probe/usdt.c',
  )
endif
