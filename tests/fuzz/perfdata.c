// A perf.data: its events, its samples and its SPE records, with every column that they lead to.
#include "formats/perfdata/events.h"
#include "formats/perfdata/features.h"
#include "formats/perfdata/open.h"
#include "formats/perfdata/samples.h"
#include "formats/perfdata/spe_reader.h"
#include "fuzz.h"
#include "symbol/notes.h"

// A compressed record can hold millions of rows, which take long and show nothing new.
enum {
    BATCH_ROWS = 50,
    MOST_BATCHES = 20,
    WAITING_BYTES = 1 << 20,
};

static bool read_samples(struct kp_perfdata *file, struct kp_error *err)
{
    struct kp_samples_request request = {.stacks = KP_STACKS_ALWAYS, .memory = WAITING_BYTES};
    struct kp_samples *samples = kp_samples_open(file, &request, err);
    bool ok = samples;
    for (int i = 0; ok && i < MOST_BATCHES && !kp_samples_have_ended(samples); i++) {
        ok = kp_samples_decode(samples, BATCH_ROWS, err);
        KP_AUTO_TABLE struct kp_table *table = ok ? kp_samples_read(samples, true) : kp_table_new();
        fuzz_read_table(table);
    }
    if (samples)
        kp_samples_free(samples);
    return ok;
}

static bool read_spe(struct kp_perfdata *file, struct kp_error *err)
{
    KP_CLEANUP(kp_spe_index_free) struct kp_spe_index index = {0};
    if (!kp_spe_index_perfdata(&index, file, err))
        return false;
    struct kp_spe_reader *reader = kp_spe_reader_new(&index, 0);
    bool ok = true;
    for (size_t i = 0, rows = BATCH_ROWS; i < MOST_BATCHES && rows == BATCH_ROWS; i++) {
        kp_spe_reader_load(reader, BATCH_ROWS);
        KP_AUTO_TABLE struct kp_table *table = kp_spe_reader_read(reader, true, err);
        ok = table;
        rows = ok ? table->rows : 0;
        if (ok)
            fuzz_read_table(table);
    }
    kp_spe_reader_free(reader);
    return ok;
}

static void describe(const struct kp_perfdata *file)
{
    KP_VEC_EACH (event, &file->events) {
        free(kp_perfdata_event_name(file, *event));
        fuzz_read_text(kp_perfdata_pmu_name(file, (*event)->attr.type));
    }
    fuzz_read_text(kp_perfdata_text(file, KP_FEATURE_HOSTNAME));
    fuzz_read_text(kp_perfdata_meta(file, "simpleperf_version"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct kp_error err = {0}, spe_err = {0};
    struct kp_perfdata *file = kp_perfdata_open(fuzz_file(data, size), NULL, &err);
    // Else the running kernel's symbols are read, to see whether it is the recorded one.
    if (file && !kp_perfdata_text(file, KP_FEATURE_OSRELEASE))
        kp_notes_add_machine(kp_modules_notes(file->modules),
                             kp_perfdata_text(file, KP_FEATURE_HOSTNAME), "0.0",
                             kp_perfdata_text(file, KP_FEATURE_ARCH));
    REQUIRE((file && read_samples(file, &err)) || err.code == KP_ERROR_FORMAT);
    if (file) {
        REQUIRE(!file->auxtrace_info.size || read_spe(file, &spe_err) || spe_err.message[0]);
        describe(file);
    }
    kp_perfdata_release(file);
    return 0;
}
