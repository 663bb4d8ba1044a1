//! An option that a device cannot honour is refused, never ignored.

use super::rules::{Checked, needs, rule};
use crate::model::location::ExecutorKind;
use crate::model::machine::{Feature, Gpu, Machine};
use crate::model::options::*;
use crate::model::setting::pattern_words;
use crate::model::transfer::{Transfer, Work};

/// Each of two stages needs room for one row of the tensor engine, and the barriers need a little more.
const LEAST_STAGING_BYTES: usize = 1024;

pub fn check(transfer: &Transfer, options: &Options, machine: &Machine) -> Checked {
    if *options == Options::default() {
        return Ok(());
    }
    data(transfer, options, machine)?;
    let device = transfer.route.exe.device();
    let Some(gpu) = machine.gpu(device) else { return Ok(()) };
    let asks = |spec: &Spec| spec.bears_on(transfer) && (options.is_on(spec) || !options.list(spec).is_empty());
    for (spec, feature) in [(CU_MASK, Feature::CuMask), (XCC_PREF_TABLE, Feature::XccChoice)] {
        if asks(spec) {
            needs(feature, device, format_args!("`{}`", spec.key()), machine)?;
        }
    }
    if asks(CU_MASK) {
        let per_xcc = gpu.cus / gpu.xccs.max(1);
        let fits = options.list(CU_MASK).iter().all(|cu| *cu < f64::from(per_xcc));
        rule(
            fits,
            || format!("`cu_mask` names a CU beyond the {per_xcc} in each XCC of {device}"),
            "CUs count from 0 within an XCC",
        )?;
    }
    if asks(XCC_PREF_TABLE) {
        let (table, entries) = (options.list(XCC_PREF_TABLE), machine.count(device.rank, device.kind).pow(2));
        rule(
            table.len() == entries && table.iter().all(|xcc| *xcc < f64::from(gpu.xccs)),
            || format!("`xcc_pref_table` needs {entries} numbers below {}", gpu.xccs),
            "give an XCC for every executing GPU and destination GPU, row by row",
        )?;
    }
    launch(transfer, options, gpu)
}

fn data(transfer: &Transfer, options: &Options, machine: &Machine) -> Checked {
    if let Some(words) = options.text(FILL_PATTERN).and_then(pattern_words) {
        rule(
            options.stated(FILL_COMPRESS).is_none(),
            || "both `fill_pattern` and `fill_compress` are set".to_owned(),
            "keep one",
        )?;
        rule(
            transfer.route.srcs.len() < 2 || words.iter().all(|word| !f32::from_bits(*word).is_nan()),
            || "`fill_pattern` holds a NaN, whose sum differs from one device to the next".to_owned(),
            "use another pattern, or a single source",
        )?;
    }
    for location in
        transfer.route.locations().filter(|location| location.kind.is_gpu() && options.is_on(VALIDATE_DIRECT))
    {
        needs(Feature::LargeBar, machine.device_of(location), "`validate_direct`", machine)?;
    }
    Ok(())
}

fn launch(transfer: &Transfer, options: &Options, gpu: &Gpu) -> Checked {
    let route = &transfer.route;
    match (route.exe.kind, transfer.work()) {
        (ExecutorKind::Kernel, Work::Copy) => {
            rule(
                options.get(GFX_KERNEL) != Some(1) || (route.srcs.len() <= 1 && route.dsts.len() <= 1),
                || "`gfx_kernel = \"copy\"` takes at most one source and one destination".to_owned(),
                "leave `gfx_kernel` out",
            )?;
            let (first, last) = (options.count(MIN_VAR_SUBEXEC), options.count(MAX_VAR_SUBEXEC));
            rule(last == 0 || first <= last, || "`min_var_subexec` is above `max_var_subexec`".to_owned(), "swap them")
        }
        (ExecutorKind::Tensor, _) => {
            let (staging, most) = (options.count(TDM_LDS_BYTES), gpu.shared_memory as usize);
            rule(
                staging == 0 || (LEAST_STAGING_BYTES..=most).contains(&staging),
                || format!("`tdm_lds_bytes` must be {LEAST_STAGING_BYTES} to {most} on {}", gpu.name),
                "0 takes all that a block may have",
            )
        }
        (_, Work::Pingpong { .. }) => rule(
            options.count(PNP_STRIDE) > 0 || options.count(PNP_FLAG_BUFFER) == 1,
            || "with a `pnp_stride` of 0 the flag never moves through `pnp_flag_buffer`".to_owned(),
            "use a stride of 1 or more",
        ),
        _ => Ok(()),
    }
}
