//! The NUMA node that a value's writers should run on.
#![forbid(unsafe_code)]

/// A node's number, or none. It travels in the write buffer, so that a submitter never has to read
/// the value's own cache line, which the workers are writing.
#[derive(Clone, Copy)]
pub(super) struct Home(#[cfg(feature = "alloc")] usize);

impl Home {
    #[cfg(feature = "alloc")]
    pub(super) const NONE: Self = Self(usize::MAX);
    #[cfg(not(feature = "alloc"))]
    pub(super) const NONE: Self = Self();
}

#[cfg(feature = "alloc")]
impl Home {
    pub(super) fn new(node: Option<usize>) -> Self {
        node.map_or(Self::NONE, Self)
    }

    #[inline(always)]
    pub(super) fn node(self) -> Option<usize> {
        (self.0 != Self::NONE.0).then_some(self.0)
    }
}
