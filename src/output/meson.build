# The viewer's page and the flame graph's script are built into the program.
sources += custom_target(
  input: ['embed.py', 'viewer/page.html', 'viewer/svg.js'],
  output: 'viewer_assets.c',
  depfile: 'viewer_assets.d',
  command: [python, '@INPUT@', '@OUTPUT@', '@DEPFILE@'],
)
