--- What lies outside the cores: memory controllers, shared caches, PCIe, and the package.

---@param bytes string a formula
---@return kperf.MetricFacts
local function total_bandwidth(bytes)
  return { "memory_bandwidth", ("(%s) / seconds"):format(bytes), "bytes/s", "Bytes to and from memory" }
end

---@param read string bytes, as a product
---@param written string
---@return kperf.MetricFacts, kperf.MetricFacts, kperf.MetricFacts
local function bandwidth(read, written)
  local reads = { "memory_read_bandwidth", read .. " / seconds", "bytes/s", "Bytes read from memory" }
  local writes = { "memory_write_bandwidth", written .. " / seconds", "bytes/s", "Bytes written to memory" }
  return reads, writes, total_bandwidth(read .. " + " .. written)
end

--- Zen 3's data fabric has an event for each of eight channels.
local zen3_channels = {}
for channel = 0, 7 do
  table.insert(zen3_channels, ("[event=0x%x,umask=0x38]"):format(0x07 + 0x40 * channel))
end

---@type kperf.DeviceFacts[]
local devices = {
  -- Linux scales Intel's counts to MiB.
  {
    pmu = "uncore_imc",
    needs = "cas_count_read",
    category = "cpu:memory",
    bandwidth("1048576 * [cas_count_read]", "1048576 * [cas_count_write]"),
  },
  {
    pmu = "uncore_imc",
    needs = "cas_count_read_sch0",
    category = "cpu:memory",
    bandwidth(
      "1048576 * ([cas_count_read_sch0] + [cas_count_read_sch1])",
      "1048576 * ([cas_count_write_sch0] + [cas_count_write_sch1])"
    ),
  },
  {
    pmu = "uncore_imc",
    needs = "data_reads",
    category = "cpu:memory",
    bandwidth("1048576 * [data_reads]", "1048576 * [data_writes]"),
  },
  {
    pmu = "uncore_imc_free_running",
    needs = "data_read",
    category = "cpu:memory",
    bandwidth("1048576 * [data_read]", "1048576 * [data_write]"),
  },
  -- From Zen 4 on: the controllers' column accesses, of 64 bytes each.
  {
    pmu = "amd_umc",
    category = "cpu:memory",
    bandwidth("64 * [event=0xa,rdwrmask=1]", "64 * [event=0xa,rdwrmask=2]"),
  },
  {
    pmu = "amd_df",
    cpu = "zen3",
    category = "cpu:memory",
    total_bandwidth(("64 * (%s)"):format(table.concat(zen3_channels, " + "))),
  },
  -- Grace counts reads in beats of 32 bytes.
  {
    pmu = "nvidia_scf_pmu",
    needs = "cmem_rd_data",
    category = "cpu:memory",
    bandwidth("32 * [cmem_rd_data]", "[cmem_wr_total_bytes]"),
  },
  -- The home nodes of Arm's mesh ask for a line at a time, and do not tell reads from writes. A request
  -- that a busy controller turns away is counted again when it is repeated.
  {
    pmu = "arm_cmn",
    needs = "hnf_mc_reqs",
    category = "cpu:memory",
    total_bandwidth("64 * ([hnf_mc_reqs] - [hnf_mc_retries])"),
  },
  {
    pmu = "arm_cmn",
    needs = "hns_mc_reqs_local_all",
    category = "cpu:memory",
    total_bandwidth("64 * ([hns_mc_reqs_local_all] - [hns_mc_retries_local])"),
  },
  {
    pmu = "arm_cmn",
    needs = "hnf_cache_miss",
    category = "cpu:l3",
    {
      "slc_miss_ratio",
      "[hnf_cache_miss] / [hnf_slc_sf_cache_access]",
      "share",
      "System cache accesses that miss",
    },
  },
  -- Kunpeng's controllers move 32 bytes at a time. The alias has each version's own code.
  {
    pmu = "hisi_sccl*_ddrc*",
    needs = "flux_rd",
    category = "cpu:memory",
    bandwidth("32 * [flux_rd]", "32 * [flux_wr]"),
  },
  {
    pmu = "hisi_sccl*_l3c*",
    needs = "rd_hit_cpipe",
    category = "cpu:l3",
    {
      "l3_cluster_bandwidth",
      "64 * ([rd_cpipe] + [wr_cpipe]) / seconds",
      "bytes/s",
      "Traffic from cores to L3",
    },
    {
      "l3_cluster_miss_ratio",
      "1 - ([rd_hit_cpipe] + [wr_hit_cpipe]) / ([rd_cpipe] + [wr_cpipe])",
      "share",
      "Accesses by cores that miss L3",
    },
  },
  {
    pmu = "hisi_sccl*_l3c*",
    needs = "tt_core=0xff",
    category = "cpu:l3",
    {
      "l3_latency",
      "[config=0x80,tt_core=0xff] / ([config=0xb8,tt_core=0xff] - [config=0xce,tt_core=0xff])",
      "cycles",
      "Mean time of an L3 access, on the cache's clock",
    },
  },
  {
    pmu = "hisi_sccl*_hha*",
    category = "cpu:numa",
    { "cross_node_ratio", "[config=2] / [config=0]", "share", "Requests from another node of the socket" },
    { "cross_socket_ratio", "[config=1] / [config=0]", "share", "Requests from another socket" },
  },
  {
    pmu = "smmuv3_pmcg",
    needs = "transaction",
    category = "cpu:smmu",
    { "smmu_transaction_rate", "[transaction] / seconds", "per second", "Device accesses through the SMMU" },
  },
  -- Payloads are counted in words of four bytes.
  {
    pmu = "hisi_pcie*",
    by = "function",
    category = "cpu:pcie_bandwidth",
    { "pcie_rx_read_bandwidth", "4 * [config=0x804] / seconds", "bytes/s", "Reads by the device" },
    { "pcie_rx_write_bandwidth", "4 * [config=0x104] / seconds", "bytes/s", "Writes by the device" },
    { "pcie_tx_read_bandwidth", "4 * [config=0x405] / seconds", "bytes/s", "Reads from the device" },
    { "pcie_tx_write_bandwidth", "4 * [config=0x105] / seconds", "bytes/s", "Writes to the device" },
  },
  {
    pmu = "hisi_pcie*",
    by = "port",
    category = "cpu:pcie_latency",
    { "pcie_rx_read_latency", "[config=0x210] / [config=0x10210]", "cycles", "Mean time of a device's read" },
    {
      "pcie_rx_write_latency",
      "[config=0x10] / [config=0x10010]",
      "cycles",
      "Mean time of a device's write",
    },
    { "pcie_tx_read_latency", "[config=0x11] / [config=0x10011]", "cycles", "Mean time to read a device" },
  },
  {
    pmu = "power",
    needs = "energy-pkg",
    category = "cpu:power",
    { "package_power", "[energy-pkg] / seconds", "W", "Power that the packages draw" },
  },
}

---@type kperf.CategoryFacts[]
local categories = {
  {
    name = "cpu:memory_bytes",
    about = "Traffic at the memory controllers",
    any = {
      "uncore_imc/cas_count_read/",
      "uncore_imc/cas_count_write/",
      "uncore_imc/cas_count_read_sch0/",
      "uncore_imc/cas_count_read_sch1/",
      "uncore_imc/cas_count_write_sch0/",
      "uncore_imc/cas_count_write_sch1/",
      "uncore_imc/data_reads/",
      "uncore_imc/data_writes/",
      "uncore_imc_free_running/data_read/",
      "uncore_imc_free_running/data_write/",
      "hisi_sccl*_ddrc*/flux_rd/",
      "hisi_sccl*_ddrc*/flux_wr/",
      "nvidia_scf_pmu/cmem_rd_data/",
      "nvidia_scf_pmu/cmem_wr_total_bytes/",
    },
  },
  {
    name = "cpu:memory_requests",
    about = "Requests at the memory controllers",
    any = {
      "uncore_imc/ia_requests/",
      "uncore_imc/gt_requests/",
      "uncore_imc/io_requests/",
      "hisi_sccl*_ddrc*/flux_rcmd/",
      "hisi_sccl*_ddrc*/flux_wcmd/",
      "arm_cmn/hnf_mc_reqs/",
      "arm_cmn/hns_mc_reqs_local_all/",
    },
  },
  {
    name = "cpu:package_cycles",
    about = "Cycles in which the package was active",
    any = { "uncore_clock/clockticks/", "uncore_cbox_0/clockticks/" },
  },
  {
    name = "cpu:package_energy",
    about = "Energy used",
    any = { "power/energy-pkg/", "power/energy-cores/", "power/energy-ram/", "power/energy-gpu/" },
  },
  {
    name = "cpu:package_temperature",
    about = "Degrees left before throttling",
    any = { "msr/cpu_thermal_margin/" },
  },
}

local about = {
  ["cpu:memory"] = "Memory bandwidth",
  ["cpu:l3"] = "The L3 cache",
  ["cpu:numa"] = "Requests from afar",
  ["cpu:smmu"] = "Address translation for I/O",
  ["cpu:pcie_bandwidth"] = "PCIe bandwidth",
  ["cpu:pcie_latency"] = "PCIe latency",
  ["cpu:power"] = "Power",
}

return { devices = devices, categories = categories, about = about }
