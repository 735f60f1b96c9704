// SPDX-License-Identifier: MIT
#include "profile/recursion.h"

#include "profile/call_tree.h"

enum {
	LONGEST_CYCLE = 32
};

// The plain frames of the folded path that is being extended, innermost first.
struct path_end {
	uint32_t frames[2 * LONGEST_CYCLE];
	uint32_t nodes[2 * LONGEST_CYCLE];
	unsigned length;
};

static void read_path_end(const struct view *view, const struct call_tree *folded, uint32_t node,
			  uint32_t next_frame, struct path_end *end)
{
	end->frames[0] = view->frames.items[next_frame].plain;
	for (end->length = 1; node && end->length < ARRAY_SIZE(end->frames); end->length++) {
		end->nodes[end->length] = node;
		end->frames[end->length] =
			view->frames.items[folded->nodes.items[node].frame].plain;
		node = folded->nodes.items[node].parent;
	}
}

// The length of the cycle that the path has just gone round twice, or 0.
static unsigned repeated_cycle(const struct path_end *end)
{
	for (unsigned length = 1; 2 * length <= end->length; length++)
		if (end->frames[length] == end->frames[0] &&
		    memcmp(end->frames, end->frames + length, length * sizeof(*end->frames)) == 0)
			return length;
	return 0;
}

struct placement {
	uint32_t node; // in the folded tree
	uint32_t in_a_row;
};

struct recursion *fold_recursion(const struct view *view, struct call_tree *folded)
{
	const struct call_tree *tree = &view->tree;
	struct recursion *recursions = xcalloc(tree->nodes.count, sizeof(*recursions));
	AUTO_FREE struct placement *placed = xcalloc(tree->nodes.count, sizeof(*placed));
	SCOPED(map_deinit) struct map children = {};
	*folded = (struct call_tree){};
	vec_resize(&folded->nodes, 1);
	for (size_t i = 1; i < tree->nodes.count; i++) {
		const struct view_node *node = &tree->nodes.items[i];
		struct placement parent = placed[node->parent];
		struct path_end end;
		read_path_end(view, folded, parent.node, node->frame, &end);
		unsigned cycle = repeated_cycle(&end);
		placed[i] = (struct placement){
			cycle ? end.nodes[cycle]
			      : call_tree_child(folded, &children, parent.node, node->frame),
			cycle == 1 ? parent.in_a_row + 1 : 1,
		};
		for (unsigned k = cycle; k < 2 * cycle; k++)
			recursions[end.nodes[k]].folded = true;
		uint32_t *most = &recursions[placed[i].node].most_in_a_row;
		*most = MAX(*most, placed[i].in_a_row);
		cost_add(&folded->nodes.items[placed[i].node].self, node->self);
	}
	call_tree_add_up(folded);
	return recursions;
}
