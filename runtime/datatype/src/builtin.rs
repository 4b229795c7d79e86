crate::listed! {
    /// A predefined reduction operation. The GPU's kernels know these by their order.
    pub enum Builtin {
        Max,
        Min,
        Sum,
        Product,
        LogicalAnd,
        LogicalOr,
        LogicalXor,
        BitAnd,
        BitOr,
        BitXor,
        MaxLocation,
        MinLocation,
        Replace,
        NoOp,
    }
}
