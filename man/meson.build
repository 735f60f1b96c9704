scdoc = find_program('scdoc', required: get_option('man'))
if not scdoc.found()
  subdir_done()
endif

foreach page : run_command('find', '.', '-name', '*.scd', '-printf', '%f\n', check: true).stdout().split()
  custom_target(
    input: page,
    output: '@BASENAME@',
    command: scdoc,
    feed: true,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
endforeach
