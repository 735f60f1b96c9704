if have_bpf
  sources += files(
    'backend.c', 'commands.c', 'cpu_events.c', 'membership.c', 'sampler.c', 'script_maps.c',
    'thread_filter.c', 'wait_scanner.c', 'waits.c',
  )
endif
bpf_programs += {'sampler': files('sampler.bpf.c')}
