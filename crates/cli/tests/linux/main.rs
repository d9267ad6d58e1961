//! Hedgerow as users call it, on Linux. One test executable, since linking is what takes the time.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, clippy::new_without_default, missing_debug_implementations)]

mod agreement;
mod broker;
mod caches;
mod config;
mod devices;
mod docs;
mod doctor;
mod failing_steps;
mod files;
pub mod fixture;
mod git_guards;
mod git_planting;
mod git_work;
mod hardship;
mod isolation;
mod library;
mod lifecycle;
mod limits;
mod network;
mod ordinary_work;
mod questions;
mod servers;
mod session;
mod standby;
mod terminal;
mod wrapping;
