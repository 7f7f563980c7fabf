#include "spe/machine.h"

#include "base/cpuset.h"

#define CPU_MAGIC UINT64_C(0x1010101010101010)

enum header_word {
    VERSION,
    HEADER_WORDS,
    PMU_TYPE,
    CPU_COUNT,
    HEADER_SIZE,
};

enum cpu_word {
    MAGIC,
    NUMBER,
    WORDS_AFTER,
    MIDR,
    CPU_PMU_TYPE,
    MIN_INTERVAL,
    CPU_SIZE,
};

enum {
    SIMPLEPERF_VERSION = 1,
    PER_CPU_VERSION = 2,
    SHORT_FORM_SIZE = 2,
};

void kp_spe_machine_free(struct kp_spe_machine *machine)
{
    KP_VEC_FREE(&machine->cpus);
}

static bool is_uniform(const struct kp_spe_machine *machine)
{
    const struct kp_spe_cpu *first = machine->cpus.items;
    KP_VEC_EACH (cpu, &machine->cpus) {
        if (cpu->midr != first->midr || cpu->pmu_type != first->pmu_type ||
            cpu->min_interval != first->min_interval)
            return false;
    }
    return true;
}

uint32_t kp_spe_machine_midr(const struct kp_spe_machine *machine, int cpu)
{
    uint32_t midr = machine->cpus.count ? 0 : machine->midr;
    KP_VEC_EACH (listed, &machine->cpus) {
        if (listed->number == cpu)
            return listed->midr;
        if (cpu >= 0 || listed->pmu_type == KP_SPE_NO_PMU)
            continue;
        if (midr && midr != listed->midr)
            return 0;
        midr = listed->midr;
    }
    return midr;
}

static void add_cpu(struct kp_spe_machine *machine, uint64_t number, uint64_t midr,
                    uint64_t pmu_type, uint64_t min_interval)
{
    if (number < KP_MAX_CPUS && machine->cpus.count < KP_MAX_CPUS)
        KP_VEC_PUSH(&machine->cpus,
                    (struct kp_spe_cpu){(int)number, (uint32_t)midr, (uint32_t)pmu_type,
                                        (uint32_t)min_interval});
}

bool kp_spe_machine_read_info(struct kp_spe_machine *machine, const uint64_t *words, size_t count)
{
    machine->cpus.count = 0;
    if (count < SHORT_FORM_SIZE)
        return false;
    if (count == SHORT_FORM_SIZE || words[VERSION] == SIMPLEPERF_VERSION) {
        machine->pmu_type = (uint32_t)(count == SHORT_FORM_SIZE ? words[0] : words[1] >> 32);
        return true;
    }
    if (count < HEADER_SIZE || words[VERSION] < PER_CPU_VERSION ||
        words[HEADER_WORDS] < HEADER_SIZE || words[HEADER_WORDS] > count)
        return false;
    machine->pmu_type = (uint32_t)words[PMU_TYPE];
    size_t at = words[HEADER_WORDS];
    for (uint64_t i = 0; i < words[CPU_COUNT]; i++) {
        const uint64_t *cpu = words + at;
        if (count - at < CPU_SIZE || cpu[MAGIC] != CPU_MAGIC ||
            cpu[WORDS_AFTER] < CPU_SIZE - MIDR || cpu[WORDS_AFTER] > count - at - MIDR)
            return false;
        add_cpu(machine, cpu[NUMBER], cpu[MIDR], cpu[CPU_PMU_TYPE], cpu[MIN_INTERVAL]);
        at += MIDR + cpu[WORDS_AFTER];
    }
    return true;
}

void kp_spe_machine_write_info(const struct kp_spe_machine *machine, struct kp_buffer *words)
{
    if (is_uniform(machine)) {
        uint64_t short_form[SHORT_FORM_SIZE] = {machine->pmu_type};
        kp_buffer_append(words, short_form, sizeof(short_form));
        return;
    }
    uint64_t header[HEADER_SIZE] = {PER_CPU_VERSION, HEADER_SIZE, machine->pmu_type,
                                    machine->cpus.count};
    kp_buffer_append(words, header, sizeof(header));
    KP_VEC_EACH (cpu, &machine->cpus) {
        uint64_t block[CPU_SIZE] = {
            [MAGIC] = CPU_MAGIC,
            [NUMBER] = (uint64_t)cpu->number,
            [WORDS_AFTER] = CPU_SIZE - MIDR,
            [MIDR] = cpu->midr,
            [CPU_PMU_TYPE] = cpu->pmu_type == KP_SPE_NO_PMU ? UINT64_MAX : cpu->pmu_type,
            [MIN_INTERVAL] = cpu->min_interval,
        };
        kp_buffer_append(words, block, sizeof(block));
    }
}

char *kp_spe_machine_format(const struct kp_spe_machine *machine)
{
    if (is_uniform(machine)) {
        uint32_t midr = kp_spe_machine_midr(machine, -1);
        return midr ? kp_format("%#x", midr) : NULL;
    }
    struct kp_buffer text = {0};
    KP_VEC_EACH (cpu, &machine->cpus)
        kp_buffer_printf(&text, "%s%d:%#x:%d:%u", text.size ? " " : "", cpu->number, cpu->midr,
                         (int)cpu->pmu_type, cpu->min_interval);
    return text.bytes;
}

void kp_spe_machine_parse(struct kp_spe_machine *machine, const char *text)
{
    if (!strchr(text, ':')) {
        machine->midr = (uint32_t)strtoull(text, NULL, 16);
        return;
    }
    bool has_pmu = false;
    for (char *end = NULL; !end || *end;) {
        uint64_t numbers[4];
        for (size_t i = 0; i < KP_COUNT(numbers); i++, text = end + (*end == ':')) {
            numbers[i] = strtoull(text, &end, 0);
            if (end == text)
                return;
        }
        add_cpu(machine, numbers[0], numbers[1], numbers[2], numbers[3]);
        if (!has_pmu && (uint32_t)numbers[2] != KP_SPE_NO_PMU) {
            machine->pmu_type = (uint32_t)numbers[2];
            has_pmu = true;
        }
    }
}
