sources += files(
  'go_table.c', 'headers.c', 'locate.c', 'module.c', 'registry.c', 'sections.c', 'space.c',
  'vdso.c', 'x86.c',
)
