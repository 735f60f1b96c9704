// SPDX-License-Identifier: MIT
// The files of src/output/viewer, as embed.py builds them in.
#pragma once

// The page, either side of its data.
extern const char viewer_page_head[], viewer_page_tail[];

extern const char viewer_svg_script[];
