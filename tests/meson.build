if get_option('fuzzers')
  foreach source : run_command('find', '.', '-path', './fuzz/fuzz_*.c', '-printf', '%f\n', check: true).stdout().split()
    executable(
      source.split('.')[0], 'fuzz' / source,
      dependencies: core_dependency, link_args: '-fsanitize=fuzzer',
    )
  endforeach
endif

cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

support = static_library(
  'test-support',
  run_command('find', 'unit', '-name', '*.c', '-not', '-name', 'test_*', check: true).stdout().split(),
  dependencies: [core_dependency, cmocka],
  build_by_default: false,
)
unit_tests = []
foreach source : run_command('find', 'unit', '-name', 'test_*.c', '-printf', '%f\n', check: true).stdout().split()
  name = source.split('.')[0]
  unit_tests += executable(
    name, 'unit' / source,
    dependencies: [core_dependency, cmocka], link_with: support, build_by_default: false,
  )
  test(name, unit_tests[-1])
endforeach
alias_target('unit-tests', unit_tests)
