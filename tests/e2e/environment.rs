//! CI systems export empty variables, which count as unset.

use crate::sandbox::Sandbox;

const COPY: &str = "[[test]]\nname = 't'\ntransfers = '1 1 (C0->C0->C0)'\nsize = '64K'";

#[test]
fn an_empty_variable_counts_as_unset() {
    let names = "TB_SUITE_LOCK TB_SUITE_SYSFS TB_SUITE_MPI TB_SUITE_TOKEN TB_STORAGE_PATHS TB_STORAGE_ALLOW_OVERWRITE \
                 TB_NIC_FILTER TB_SHOW_ALL_NUMA TB_FORCE_SINGLE_POD TB_NUM_RANKS TB_RANK TB_MASTER_PORT ROCM_PATH \
                 GFX_UNROLL NUM_ITERATIONS SLURM_PROCID PMI_RANK";
    for blank in ["", " "] {
        let sandbox = Sandbox::with_scenario(COPY);
        // A sysfs that is looked for in the working folder would find this one NUMA node, which does not exist.
        sandbox.write("devices/system/node/online", "77").write("devices/system/node/node77/cpulist", "0");
        for name in names.split_whitespace() {
            sandbox.set(name, blank);
        }
        sandbox.run("run s.toml --cpu-only --env-options").exits(0);
        let results = sandbox.results();
        assert!(!results["flags"].to_string().contains("storage") && !sandbox.path(" ").exists());
        assert_ne!(results["machine"]["numa_nodes"][0]["id"].as_u64().unwrap(), 77);
        sandbox.run("legacy --cpu-only cmdline 64K 1 1 C0 C0 C0").exits(0);
    }
}
