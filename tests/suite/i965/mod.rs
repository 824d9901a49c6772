//! The back end for Haswell and Broadwell.

mod cases;
