--- The kernel's points that fire in interrupts, or in a thread that works for others. The current task is
--- then a bystander, so a probe that is limited to a target would see a few firings by chance.
local host = require("kperf.native.host")
local links = require("kperf.native.links")

local M = {}

---@param text string names, in which `*` stands for anything
---@return string[]
local function patterns(text)
  local all = {}
  for name in text:gmatch("%S+") do
    table.insert(all, "^" .. name:gsub("%*", ".*") .. "$")
  end
  return all
end

-- Without their categories, as a raw tracepoint is named.
local TRACEPOINTS = patterns([[
  irq_handler_* softirq_* tasklet_* ipi_entry ipi_exit csd_function_* nmi_handler
  local_timer_e* reschedule_e* call_function_* irq_work_e* x86_platform_ipi_* *_apic_e*
  timer_expire_* hrtimer_expire_* itimer_expire tick_stop cpu_idle cpu_frequency
  block_rq_complete block_rq_error block_rq_requeue block_bio_complete block_io_done
  nvme_complete_rq nvme_sq scsi_dispatch_cmd_done scsi_dispatch_cmd_timeout ata_qc_complete_*
  napi_* netif_receive_skb* netif_rx* kfree_skb sk_data_ready sock_rcvqueue_full inet_sock_set_state
  tcp_probe tcp_retransmit_* tcp_receive_reset tcp_send_reset tcp_bad_csum tcp_cong_state_set
  udp_fail_queue_rcv_skb xdp_*
  sched_waking sched_wakeup sched_migrate_task sched_stat_wait sched_stat_sleep sched_stat_iowait
  sched_stat_blocked workqueue_execute_* rcu_invoke_* rcu_batch_*
]])

local FUNCTIONS = patterns([[
  handle_irq_event* handle_softirqs __do_softirq hrtimer_interrupt hrtimer_wakeup call_timer_fn
  scheduler_tick sched_tick try_to_wake_up ttwu_do_* process_one_work
  *blk_account_io_done blk_account_io_completion blk_update_request blk_mq_complete_request*
  *blk_mq_end_request* bio_endio *_end_io nvme_complete_* nvme_irq scsi_done virtblk_done
  net_rx_action *netif_receive_skb* napi_gro_receive ip_rcv ipv6_rcv ip_local_deliver icmp_rcv
  tcp_v[46]_rcv tcp_v[46]_do_rcv tcp_rcv_established tcp_rcv_state_process tcp_finish_connect
  tcp_v[46]_syn_recv_sock tcp_v[46]_conn_request tcp_conn_request tcp_set_state tcp_drop*
  *tcp_retransmit_* tcp_send_loss_probe udp_rcv udpv6_rcv
]])

local BY_KIND = {
  tracepoint = TRACEPOINTS,
  rawtp = TRACEPOINTS,
  kprobe = FUNCTIONS,
  kretprobe = FUNCTIONS,
  fentry = FUNCTIONS,
  fexit = FUNCTIONS,
}

---@param point { kind: string, name: string }
---@return boolean
function M.fires_in_any_task(point)
  local name = point.name:match("^.*:([^+]*)")
  for _, pattern in ipairs(BY_KIND[point.kind] or {}) do
    if name:find(pattern) then
      return true
    end
  end
  return false
end

--- Warns of a perf event that would count a chance few of its firings for that target.
---@param source string the name of the source
---@param spec string
---@param target kperf.Target
function M.warn_of_event(source, spec, target)
  local category, name = spec:match("^([%w_]+):([%w_]+)")
  -- The scheduler also charges its events to the task that they are about.
  local is_suspect = category
    and category ~= "sched"
    and M.fires_in_any_task({ kind = "tracepoint", name = ":" .. name })
  if is_suspect and not links.is_machine(target.native) then
    local cause = '%s: "%s:%s" fires in interrupts or for other tasks, so only a chance few are the target\'s'
    host.warn(cause:format(source, category, name) .. "\n  watch the whole machine, with -a")
  end
end

return M
