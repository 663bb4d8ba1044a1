//! Burn-in, telemetry, metrics and the health check.

mod burn_in;
mod health;
mod metrics;
mod telemetry;
