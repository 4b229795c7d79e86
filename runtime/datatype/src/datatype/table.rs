//! A plan as one flat table, in which each of a GPU's threads finds the place of its own byte.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Datatype;
use super::plan::{Plan, Shape};

/// One node of a plan. With no children it is a block, with one it repeats that, and with more it joins them.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct Node {
    offset: isize,
    stride: isize,
    size: usize,
    /// The bytes of its earlier siblings.
    before: usize,
    first_child: usize,
    children: usize,
}

pub struct Table {
    /// The nodes, of which the first repeats the datatype without end.
    pub nodes: Vec<Node>,
    /// A power of two that divides every offset, stride and size.
    pub alignment: usize,
}

impl Datatype {
    pub fn table(&self) -> Table {
        let array = Node { stride: self.extent, first_child: 1, children: 1, ..Node::default() };
        let mut nodes = vec![array, Node::default()];
        nodes[1] = describe(&self.piece.plan, &mut nodes, &mut FxHashMap::default());
        let bits = nodes.iter().fold(0, |bits, it| bits | (it.offset | it.stride) as usize | it.size);
        Table { nodes, alignment: 1 << bits.trailing_zeros().min(usize::BITS - 1) }
    }
}

/// Appends the plan's descendants. A shape that is used twice is `listed` once, so the table is as small as the plan.
fn describe(plan: &Plan, nodes: &mut Vec<Node>, listed: &mut FxHashMap<*const Shape, usize>) -> Node {
    let block = Node { offset: plan.offset, size: plan.size, ..Node::default() };
    let Some(shape) = &plan.shape else { return block };
    let (stride, children) = match &**shape {
        Shape::Repeat { stride, .. } => (*stride, 1),
        Shape::Sequence(parts) => (0, parts.len()),
    };
    let first_child = *listed.entry(Rc::as_ptr(shape)).or_insert(nodes.len());
    if first_child == nodes.len() {
        nodes.resize(first_child + children, Node::default());
        for child in 0..children {
            let (before, part) = match &**shape {
                Shape::Repeat { item, .. } => (0, item),
                Shape::Sequence(parts) => (parts[child].0, &parts[child].1),
            };
            nodes[first_child + child] = Node { before, ..describe(part, nodes, listed) };
        }
    }
    Node { stride, first_child, children, ..block }
}
