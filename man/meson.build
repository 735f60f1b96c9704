scdoc = find_program('scdoc', required: get_option('man'))
if not scdoc.found()
  subdir_done()
endif

foreach page : [
  'cprof', 'cprof-annotate', 'cprof-daemon', 'cprof-diff', 'cprof-doctor', 'cprof-dump',
  'cprof-record', 'cprof-report', 'cprof-top',
]
  custom_target(
    input: page + '.1.scd',
    output: '@BASENAME@',
    command: scdoc,
    feed: true,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
endforeach
