find_sources = ['find', '.', '-name', '*.c', '-not', '-name', '*.bpf.c']
if not have_bpf
  find_sources += ['-not', '-path', '*/bpf/*', '-not', '-path', '*/probe/*']
endif
sources += files(run_command(find_sources, '-not', '-path', './cli/*', check: true).stdout().split())
command_sources = files(run_command(find_sources, '-path', './cli/*', check: true).stdout().split())

# NAME.bpf.c becomes NAME.skel.h, which holds the compiled program as `struct NAME_bpf`.
if have_bpf
  multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
  foreach program : run_command('find', '.', '-name', '*.bpf.c', check: true).stdout().split()
    name = program.split('/')[-1].split('.')[0]
    object = custom_target(
      input: program,
      output: name + '.bpf.o',
      depfile: name + '.bpf.d',
      command: [
        clang, '-target', 'bpf', '-mcpu=v3', '-O2', '-g', '-Wall', '-Werror',
        '-D__TARGET_ARCH_x86', '-I', meson.current_source_dir(),
        '-idirafter', '/usr/include' / multiarch,
        '-idirafter', libbpf.get_variable('includedir'),
        '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
      ],
    )
    # Linking drops the DWARF and keeps the BTF.
    linked = custom_target(
      input: object,
      output: name + '.linked.o',
      command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'],
    )
    sources += custom_target(
      input: linked,
      output: name + '.skel.h',
      capture: true,
      command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', name + '_bpf'],
    )
  endforeach
endif

subdir('output')
