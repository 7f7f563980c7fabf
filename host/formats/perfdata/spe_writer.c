#include "formats/perfdata/spe_writer.h"

#include "formats/perfdata/spe_restore.h"
#include "spe/encoder.h"
#include "spe/machine.h"

enum {
    AUX_KIND_SPE = 4,
    TS_ENABLE = 1,
    // For rows whose PMU is not known: any that is not one of the kernel's fixed ones will do.
    SOME_PMU_TYPE = 1000,
    ROWS_AT_ONCE = 1 << 16,
};

struct buffer {
    struct kp_auxtrace_record header;
    struct kp_buffer packets; // not yet written
};

void kp_spe_writer_free(struct kp_spe_writer *writer)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&writer->buffers, entry));) {
        kp_buffer_free(&((struct buffer *)entry->pointer)->packets);
        free(entry->pointer);
    }
    kp_map_free(&writer->buffers);
    free(writer->midr);
}

static void describe_machine(struct kp_writer *file, const struct kp_spe_machine *machine)
{
    KP_AUTO_BUFFER struct kp_buffer info = {0};
    KP_APPEND(&info, uint64_t, AUX_KIND_SPE);
    kp_spe_machine_write_info(machine, &info);
    kp_writer_record(file, KP_RECORD_AUXTRACE_INFO, 0, (struct kp_bytes){info.bytes, info.size},
                     NULL);
    uint32_t midr = machine->cpus.count ? machine->cpus.items->midr : machine->midr;
    KP_AUTO_FREE char *cpuid = kp_format("0x%016x", midr);
    kp_writer_feature_text(file, KP_FEATURE_CPUID, cpuid);
    kp_writer_feature_text(file, KP_FEATURE_ARCH, "aarch64");
}

static bool begin(struct kp_writer *file, const struct kp_table *table, struct kp_error *err)
{
    const char *midr = kp_table_stat_text(table, "midr"),
               *event = kp_table_stat_text(table, "event");
    const char *period = kp_table_stat_text(table, "period");
    KP_CLEANUP(kp_spe_machine_free) struct kp_spe_machine machine = {.pmu_type = SOME_PMU_TYPE};
    kp_spe_machine_parse(&machine, midr ? midr : "");
    struct perf_event_attr attr = {
        .type = machine.pmu_type,
        .config = TS_ENABLE,
        .sample_period = period ? strtoull(period, NULL, 10) : 1,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_DATA_SRC,
    };
    bool is_named = event && strncmp(event, "arm_spe", strlen("arm_spe")) == 0;
    if (!kp_writer_event(file, is_named ? event : "arm_spe//", &attr, err))
        return false;
    // A tick is written for each nanosecond, unless the rows have only ticks.
    uint64_t shift_multiplier_zero[] = {0, 1, 0};
    if (!kp_table_column(table, "ticks"))
        kp_writer_record(file, KP_RECORD_TIME_CONV, 0,
                         (struct kp_bytes){shift_multiplier_zero, sizeof(shift_multiplier_zero)},
                         NULL);
    describe_machine(file, &machine);
    return true;
}

static struct kp_stamp stamp_of(const struct kp_spe_table *table, size_t row)
{
    uint64_t pid = UINT32_MAX, tid = UINT32_MAX, cpu = UINT32_MAX, time_ns = 0;
    kp_spe_table_cell(table, KP_SPE_COLUMN_PID, row, &pid);
    kp_spe_table_cell(table, KP_SPE_COLUMN_TID, row, &tid);
    kp_spe_table_cell(table, KP_SPE_COLUMN_CPU, row, &cpu);
    kp_spe_table_cell(table, KP_SPE_COLUMN_TIME, row, &time_ns);
    return (struct kp_stamp){(int32_t)pid, (int32_t)tid, time_ns, (int32_t)cpu};
}

static void synthesize(struct kp_synthesizer *synthesizer, const struct kp_spe_table *table,
                       size_t row, const struct kp_stamp *stamp)
{
    uint64_t value;
    bool named = kp_spe_table_cell(table, KP_SPE_COLUMN_COMM, row, &value);
    kp_synthesizer_begin(synthesizer, stamp,
                         named ? kp_column_text(table->columns[KP_SPE_COLUMN_COMM], row).bytes
                               : NULL);
    static const enum kp_spe_column PLACED[] = {KP_SPE_COLUMN_IP, KP_SPE_COLUMN_ADDR,
                                                KP_SPE_COLUMN_BRANCH_TARGET};
    for (size_t i = 0; i < KP_COUNT(PLACED); i++) {
        const struct kp_column *column = table->columns[PLACED[i]];
        if (kp_spe_table_cell(table, PLACED[i], row, &value) && column->locations)
            kp_synthesizer_location(
                synthesizer, value,
                kp_stacks_get_location(kp_stacks_of(column->dictionary), column->locations[row]),
                PLACED[i] != KP_SPE_COLUMN_ADDR);
    }
}

// Rows without a CPU have a buffer for each thread.
static struct buffer *buffer_for(struct kp_spe_writer *writer, const struct kp_stamp *stamp)
{
    int32_t cpu = KP_MAX(stamp->cpu, -1), tid = cpu < 0 ? stamp->tid : -1;
    struct kp_map_entry *entry =
        kp_map_put(&writer->buffers, (uint64_t)(uint32_t)cpu << 32 | (uint32_t)tid);
    if (!entry->pointer) {
        struct buffer *buffer = entry->pointer = KP_NEW(struct buffer);
        buffer->header = (struct kp_auxtrace_record){
            .header = {KP_RECORD_AUXTRACE, 0, sizeof(buffer->header)},
            .index = (uint32_t)writer->buffers.count - 1,
            .tid = tid,
            .cpu = cpu,
        };
    }
    return entry->pointer;
}

static void write_buffers(struct kp_spe_writer *writer, struct kp_writer *file)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&writer->buffers, entry));) {
        struct buffer *buffer = entry->pointer;
        if (buffer->packets.size == 0)
            continue;
        kp_buffer_append(&buffer->packets, &(uint64_t){0}, -buffer->packets.size % 8);
        buffer->header.size = buffer->packets.size;
        kp_writer_bytes(file, &buffer->header, sizeof(buffer->header));
        kp_writer_bytes(file, buffer->packets.bytes, buffer->packets.size);
        buffer->header.offset += buffer->packets.size;
        buffer->packets.size = 0;
    }
}

static bool check_machine(const struct kp_spe_writer *writer, const char *midr,
                          struct kp_error *err)
{
    if (!midr || !writer->midr || strcmp(midr, writer->midr) == 0)
        return true;
    kp_fail(err, KP_ERROR_USAGE, "one perf.data cannot hold the SPE rows of different machines");
    return kp_error_advise(err, "save them apart, or to a .db");
}

bool kp_spe_write(struct kp_spe_writer *writer, struct kp_perfdata_output *output,
                  const struct kp_table *table, struct kp_error *err)
{
    const char *midr = kp_table_stat_text(table, "midr");
    if (writer->has_begun ? !check_machine(writer, midr, err) : !begin(output->writer, table, err))
        return false;
    if (!writer->has_begun && midr)
        writer->midr = kp_strdup(midr);
    writer->has_begun = true;

    struct kp_spe_table columns = kp_spe_table_of(table);
    for (size_t row = 0; row < table->rows; row++) {
        struct kp_stamp stamp = stamp_of(&columns, row);
        synthesize(output->synthesizer, &columns, row, &stamp);
        if (stamp.time_ns)
            kp_writer_span(output->writer, stamp.time_ns, stamp.time_ns);
        struct kp_spe_record record;
        kp_spe_table_record(&columns, row, &record);
        if (stamp.cpu >= 0 && stamp.tid >= 0) {
            record.has |= KP_SPE_BIT(KP_SPE_CONTEXT);
            record.values[KP_SPE_CONTEXT] = (uint64_t)stamp.tid;
        }
        kp_spe_encode(&record, &buffer_for(writer, &stamp)->packets);
        if ((row + 1) % ROWS_AT_ONCE == 0)
            write_buffers(writer, output->writer);
    }
    write_buffers(writer, output->writer);
    return true;
}
