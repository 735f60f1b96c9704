if get_option('fuzzers')
  foreach name : [
    'cfi', 'demangle', 'dwarf', 'folded', 'go_names', 'hotspot', 'helper_reply', 'input', 'jit', 'json',
    'line_table', 'mini_debug_info', 'opener_request', 'perf_data', 'perf_script', 'planner_reply',
    'pool', 'pprof', 'probe_code', 'sections', 'split_dwarf', 'symbols', 'unwind', 'usdt', 'exports', 'python',
    'ruby', 'v8', 'aarch64_frames', 'proc',
  ]
    executable(
      'fuzz_' + name, 'fuzz/fuzz_' + name + '.c',
      dependencies: core_dependency, link_args: '-fsanitize=fuzzer', build_by_default: false,
    )
  endforeach
endif

cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

support = static_library(
  'test-support', 'unit/random_profile.c', 'unit/unit.c',
  dependencies: [core_dependency, cmocka], build_by_default: false,
)
unit_tests = []
foreach name : [
  'backlog', 'reader', 'recorder', 'stream',
  'aarch64',
  'base', 'confine', 'diff', 'expression', 'file', 'jit', 'layout', 'run_time', 'names', 'pprof', 'probes',
  'replay', 'short_name', 'space', 'symbolizer', 'thread_dump', 'time_range', 'unwind', 'unwind_steps', 'view',
  'watchlist',
]
  unit_tests += executable(
    'test_' + name, 'unit/test_' + name + '.c',
    dependencies: [core_dependency, cmocka], link_with: support, build_by_default: false,
  )
  test(name, unit_tests[-1])
endforeach
alias_target('unit-tests', unit_tests)
