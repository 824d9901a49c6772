//! What must hold for any module that has been accepted.

use shaderegg::{Module, Optimizer};

/// Optimising neither panics nor makes what our validator rejects.
pub fn optimises(optimizer: &Optimizer, module: Module) {
    let Ok(result) = optimizer.run(module) else { return };
    assert!(!result.has_failed(), "{:?}", result.unchanged());
}
