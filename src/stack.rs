//! Room on the stack for recursion, whichever thread the caller is on.

/// Enough for every pass at the deepest nesting that is allowed. Pages are mapped only when touched.
const DEEP_STACK: usize = 64 << 20;

/// Runs a whole phase, whose recursion follows the nesting of control flow.
pub fn with_deep_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(DEEP_STACK / 2, DEEP_STACK, work)
}

/// Runs one step of a recursion that has no fixed limit, such as along a chain of operands.
pub fn deeper<T>(step: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(256 << 10, 8 << 20, step)
}
