//! A SPIR-V shader optimiser that searches algebra with e-graphs and chooses by GPU cost.

pub mod ir;
