// SPDX-License-Identifier: GPL-2.0
// A stand-in for Arm's Statistical Profiling Extension, which QEMU lacks: a PMU with the sysfs
// files and the AUX buffer behaviour of Linux's driver. A timer takes the place of the hardware.
// For tests only.
#include "record.h"

#include <asm/irq_regs.h>
#include <linux/hrtimer.h>
#include <linux/module.h>
#include <linux/random.h>
#include <linux/version.h>
#include <linux/vmalloc.h>

// An operation takes a nanosecond, but emulated interrupts are slow.
#define LEAST_INTERVAL_NS 20000
// Before Linux 5.12 the driver knows only the events of SPE's first version, on any CPU.
#if LINUX_VERSION_CODE >= KERNEL_VERSION(5, 12, 0)
#define FILTERABLE_EVENTS 0xffff0000ff06f8eaULL
#else
#define FILTERABLE_EVENTS 0xffff0000ff00f0aaULL
#endif

static unsigned int min_interval = 1024;
module_param(min_interval, uint, 0644);
MODULE_PARM_DESC(min_interval, "the least period");

static bool context = true;
module_param(context, bool, 0644);
MODULE_PARM_DESC(context, "write context packets for those who may profile the kernel");

static unsigned int collide_every;
module_param(collide_every, uint, 0644);
MODULE_PARM_DESC(collide_every, "lose each Nth record to a collision");

static unsigned int cut_every;
module_param(cut_every, uint, 0644);
MODULE_PARM_DESC(cut_every, "leave each Nth record unfinished, and stop");

static bool split;
module_param(split, bool, 0444);
MODULE_PARM_DESC(split, "give CPU 0 to arm_spe_0, and the others to arm_spe_1");

struct device_pmu {
    struct pmu pmu;
    cpumask_t cpus;
};

struct buffer {
    u8 *bytes;
    u64 size;
    bool overwrites;
};

struct sampler {
    struct hrtimer timer;
    struct perf_event *event;
    struct perf_output_handle handle;
    struct buffer *buffer; // NULL unless the handle is open
    u64 start;             // these three are offsets in the buffer
    u64 position;
    u64 limit;
    unsigned int records;
    bool collided;
};

static struct device_pmu devices[2];
static DEFINE_PER_CPU(struct sampler, samplers);

static struct device_pmu *device_of(struct pmu *pmu)
{
    return container_of(pmu, struct device_pmu, pmu);
}

static void end_output(struct sampler *sampler)
{
    if (sampler->buffer->overwrites)
        sampler->handle.head = sampler->position;
    sampler->buffer = NULL;
    perf_aux_output_end(&sampler->handle, sampler->position - sampler->start);
}

static u64 offset_of(const struct buffer *buffer, u64 index)
{
    return index & (buffer->size - 1);
}

static void pad(struct perf_output_handle *handle, struct buffer *buffer, u64 size)
{
    memset(buffer->bytes + offset_of(buffer, handle->head), 0, size);
    perf_aux_output_skip(handle, size);
}

// As in __arm_spe_pmu_next_off, a limit lies on a page boundary, and room short of one is filled
// with padding. Returns 0 if there is no room.
static u64 find_limit(struct perf_output_handle *handle, struct buffer *buffer)
{
    u64 head = offset_of(buffer, handle->head), tail, wakeup, limit = buffer->size;

    if (head % RECORD_BYTES)
        pad(handle, buffer, min_t(u64, RECORD_BYTES - head % RECORD_BYTES, handle->size));
    if (!handle->size)
        return 0;
    head = offset_of(buffer, handle->head);
    tail = offset_of(buffer, handle->head + handle->size);
    wakeup = offset_of(buffer, handle->wakeup);
    if (head < tail)
        limit = round_down(tail, PAGE_SIZE);
    if (handle->wakeup - handle->head < handle->size && head <= wakeup)
        limit = min_t(u64, limit, round_up(wakeup, PAGE_SIZE));
    if (limit > head)
        return limit;
    pad(handle, buffer, handle->size);
    return 0;
}

// Where there is no room, the event gets disabled.
static bool begin_output(struct sampler *sampler)
{
    struct perf_output_handle *handle = &sampler->handle;
    struct buffer *buffer = perf_aux_output_begin(handle, sampler->event);

    if (!buffer)
        return false;
    sampler->buffer = buffer;
    sampler->limit = buffer->overwrites
                         ? round_up(offset_of(buffer, handle->head) + 1, buffer->size / 2)
                         : find_limit(handle, buffer);
    sampler->start = sampler->position = offset_of(buffer, handle->head);
    if (sampler->limit)
        return true;
    perf_aux_output_flag(handle, PERF_AUX_FLAG_TRUNCATED);
    end_output(sampler);
    return false;
}

// The driver looks for a collision only when the buffer interrupts, never at an ordinary stop.
static void interrupt(struct sampler *sampler, u64 flags)
{
    perf_aux_output_flag(&sampler->handle,
                         flags | (sampler->collided ? PERF_AUX_FLAG_COLLISION : 0));
    sampler->collided = false;
    end_output(sampler);
}

// Returns whether there is room for another.
static bool write_record(struct sampler *sampler, const u8 *record)
{
    u8 *to = sampler->buffer->bytes + sampler->position;
    unsigned int number = ++sampler->records;

    if (collide_every && number % collide_every == 0) {
        sampler->collided = true;
        return true;
    }
    memcpy(to, record, RECORD_BYTES);
    sampler->position += RECORD_BYTES;
    if (cut_every && number % cut_every == 0) {
        memset(to + RECORD_BYTES / 2, 0, RECORD_BYTES / 2);
        interrupt(sampler, PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL);
        return false;
    }
    if (sampler->position < sampler->limit)
        return true;
    interrupt(sampler, 0);
    return begin_output(sampler);
}

static u64 interval_ns(const struct perf_event *event)
{
    u64 period = max_t(u64, event->attr.sample_period & ~0xffULL, min_interval);

    // Always with jitter, or a tight loop could be caught at the same instruction each time.
    return max_t(u64, period, LEAST_INTERVAL_NS) + get_random_u32() % 256;
}

static enum hrtimer_restart tick(struct hrtimer *timer)
{
    struct sampler *sampler = container_of(timer, struct sampler, timer);
    struct perf_event *event = sampler->event;
    struct pt_regs *regs = get_irq_regs();
    bool with_context = context && event->hw.flags;
    u8 record[RECORD_BYTES];

    if (regs && stand_in_sample(&event->attr, regs, with_context, record) &&
        !write_record(sampler, record))
        return HRTIMER_NORESTART;
    hrtimer_forward_now(timer, ns_to_ktime(interval_ns(event)));
    return HRTIMER_RESTART;
}

static void start_event(struct perf_event *event, int flags)
{
    struct sampler *sampler = this_cpu_ptr(&samplers);
    s64 left_ns = local64_read(&event->hw.period_left);

    event->hw.state = 0;
    sampler->event = event;
    if (begin_output(sampler))
        hrtimer_start(&sampler->timer, ns_to_ktime(left_ns > 0 ? left_ns : interval_ns(event)),
                      HRTIMER_MODE_REL_PINNED_HARD);
    else
        event->hw.state = PERF_HES_STOPPED;
}

static void stop_event(struct perf_event *event, int flags)
{
    struct sampler *sampler = this_cpu_ptr(&samplers);

    if (event->hw.state & PERF_HES_STOPPED)
        return;
    local64_set(&event->hw.period_left, ktime_to_ns(hrtimer_get_remaining(&sampler->timer)));
    hrtimer_try_to_cancel(&sampler->timer);
    if (sampler->buffer)
        end_output(sampler);
    event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
}

static int add_event(struct perf_event *event, int flags)
{
    if (!cpumask_test_cpu(smp_processor_id(), &device_of(event->pmu)->cpus))
        return -ENOENT;
    event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
    if (flags & PERF_EF_START)
        start_event(event, PERF_EF_RELOAD);
    return flags & PERF_EF_START && event->hw.state & PERF_HES_STOPPED ? -EINVAL : 0;
}

static void read_event(struct perf_event *event)
{
}

static int init_event(struct perf_event *event)
{
    const struct perf_event_attr *attr = &event->attr;

    if (attr->type != event->pmu->type ||
        (event->cpu >= 0 && !cpumask_test_cpu(event->cpu, &device_of(event->pmu)->cpus)))
        return -ENOENT;
    if (attr->exclude_idle || attr->config1 & ~FILTERABLE_EVENTS)
        return -EOPNOTSUPP;
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 3, 0)
    if (attr->config3 & ~FILTERABLE_EVENTS)
        return -EOPNOTSUPP;
#endif
    if (attr->freq)
        return -EINVAL;
    // For an inherited event, these are the rights of the task that forks.
    event->hw.flags = perfmon_capable();
    return attr->config & (PA_ENABLE | PCT_ENABLE) && !perfmon_capable() ? -EACCES : 0;
}

static void *set_up_buffer(struct perf_event *event, void **addresses, int count, bool overwrites)
{
    struct buffer *buffer = kzalloc(sizeof(*buffer), GFP_KERNEL);
    struct page **pages = kcalloc(count, sizeof(*pages), GFP_KERNEL);
    int i;

    if (buffer && pages && count >= 2 && !(overwrites && count % 2)) {
        for (i = 0; i < count; i++)
            pages[i] = virt_to_page(addresses[i]);
        *buffer =
            (struct buffer){vmap(pages, count, VM_MAP, PAGE_KERNEL), count * PAGE_SIZE, overwrites};
    }
    kfree(pages);
    if (buffer && buffer->bytes)
        return buffer;
    kfree(buffer);
    return NULL;
}

static void free_buffer(void *buffer)
{
    vunmap(((struct buffer *)buffer)->bytes);
    kfree(buffer);
}

static ssize_t show_text(struct device *device, struct device_attribute *attribute, char *out)
{
    const char *text = container_of(attribute, struct dev_ext_attribute, attr)->var;

    return text ? sysfs_emit(out, "%s\n", text) : sysfs_emit(out, "%u\n", min_interval);
}

static ssize_t cpumask_show(struct device *device, struct device_attribute *attribute, char *out)
{
    return cpumap_print_to_pagebuf(true, out, &device_of(dev_get_drvdata(device))->cpus);
}
static DEVICE_ATTR_RO(cpumask);

#define TEXT_FILE(name, text) \
    (&(struct dev_ext_attribute){__ATTR(name, 0444, show_text, NULL), text}.attr.attr)

static struct attribute *formats[] = {
    TEXT_FILE(ts_enable, "config:0"),
    TEXT_FILE(pa_enable, "config:1"),
    TEXT_FILE(pct_enable, "config:2"),
    TEXT_FILE(jitter, "config:16"),
    TEXT_FILE(branch_filter, "config:32"),
    TEXT_FILE(load_filter, "config:33"),
    TEXT_FILE(store_filter, "config:34"),
    TEXT_FILE(event_filter, "config1:0-63"),
    TEXT_FILE(min_latency, "config2:0-11"),
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 3, 0)
    TEXT_FILE(inv_event_filter, "config3:0-63"),
#endif
    NULL,
};

static struct attribute *capabilities[] = {
    TEXT_FILE(arch_inst, "1"),
    TEXT_FILE(ernd, "0"),
    TEXT_FILE(count_size, "12"),
    TEXT_FILE(min_interval, NULL),
    NULL,
};

static const struct attribute_group *groups[] = {
    &(struct attribute_group){.attrs = (struct attribute *[]){&dev_attr_cpumask.attr, NULL}},
    &(struct attribute_group){.name = "format", .attrs = formats},
    &(struct attribute_group){.name = "caps", .attrs = capabilities},
    NULL,
};

static int register_device(struct device_pmu *device, const char *name)
{
    device->pmu = (struct pmu){
        .module = THIS_MODULE,
        .capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
        .attr_groups = groups,
        .task_ctx_nr = perf_sw_context,
        .event_init = init_event,
        .add = add_event,
        .del = stop_event,
        .start = start_event,
        .stop = stop_event,
        .read = read_event,
        .setup_aux = set_up_buffer,
        .free_aux = free_buffer,
    };
    return perf_pmu_register(&device->pmu, name, -1);
}

static int __init load(void)
{
    int cpu, error;

    for_each_possible_cpu(cpu)
    {
        struct hrtimer *timer = &per_cpu(samplers, cpu).timer;

        hrtimer_init(timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
        timer->function = tick;
        cpumask_set_cpu(cpu, &devices[split && cpu > 0].cpus);
    }
    error = register_device(&devices[0], "arm_spe_0");
    if (error || !split)
        return error;
    error = register_device(&devices[1], "arm_spe_1");
    if (error)
        perf_pmu_unregister(&devices[0].pmu);
    return error;
}

static void __exit unload(void)
{
    perf_pmu_unregister(&devices[0].pmu);
    if (split)
        perf_pmu_unregister(&devices[1].pmu);
}

module_init(load);
module_exit(unload);
MODULE_DESCRIPTION("A stand-in for Arm SPE, for tests");
MODULE_LICENSE("GPL");
