#include "symbol/notes.h"

#include "base/memory.h"
#include "symbol/file.h"
#include "symbol/listing.h"
#include "symbol/paths.h"

#include <fnmatch.h>
#include <gelf.h>
#include <string.h>
#include <sys/utsname.h>

// A 64-bit kernel also runs the 32-bit programs of its family.
static const struct family {
    const char *patterns[2];
    uint16_t machines[2];
} FAMILIES[] = {
    {{"x86*", "i?86"}, {EM_X86_64, EM_386}},    {{"aarch64*", "arm*"}, {EM_AARCH64, EM_ARM}},
    {{"ppc*", "powerpc*"}, {EM_PPC64, EM_PPC}}, {{"riscv*", "riscv*"}, {EM_RISCV, EM_RISCV}},
    {{"s390*", "s390*"}, {EM_S390, EM_S390}},
};

static const struct family *family_of(const char *machine)
{
    for (size_t i = 0; machine && i < KP_COUNT(FAMILIES); i++) {
        if (fnmatch(FAMILIES[i].patterns[0], machine, 0) == 0 ||
            fnmatch(FAMILIES[i].patterns[1], machine, 0) == 0)
            return &FAMILIES[i];
    }
    return NULL;
}

bool kp_notes_is_foreign(const struct kp_notes *notes)
{
    struct utsname ours;
    return notes->machine && uname(&ours) == 0 &&
           family_of(notes->machine) != family_of(ours.machine);
}

bool kp_notes_rule_out(const struct kp_notes *notes, Elf *elf)
{
    const struct family *family = family_of(notes->machine);
    GElf_Ehdr header;
    return family && elf && gelf_getehdr(elf, &header) && header.e_machine != family->machines[0] &&
           header.e_machine != family->machines[1];
}

static void replace_text(char **text, const char *with)
{
    if (with) {
        free(*text);
        *text = kp_strdup(with);
    }
}

void kp_notes_add_machine(struct kp_notes *notes, const char *hostname, const char *release,
                          const char *machine)
{
    struct utsname ours;
    if (hostname && uname(&ours) == 0)
        notes->is_other_host = strcmp(hostname, ours.nodename) != 0;
    replace_text(&notes->release, release);
    replace_text(&notes->machine, machine);
}

static uint64_t key_of(const char *path)
{
    KP_AUTO_FREE char *plain = kp_path_undeleted(path);
    return kp_hash_bytes(plain, strlen(plain));
}

static struct kp_note *note_for(struct kp_notes *notes, const char *path)
{
    struct kp_map_entry *entry = kp_map_put(&notes->by_path, key_of(path));
    if (!entry->pointer)
        entry->pointer = KP_NEW(struct kp_note);
    return entry->pointer;
}

void kp_notes_add_build_id(struct kp_notes *notes, const char *path, const void *id, size_t size)
{
    kp_build_id_format(note_for(notes, path)->build_id, id, size);
}

struct kp_module *kp_notes_add_listing(struct kp_notes *notes, const char *path, uint64_t bias)
{
    struct kp_note *note = note_for(notes, path);
    if (!note->listing)
        note->listing = kp_listing_new(path, bias);
    return note->listing;
}

const struct kp_note *kp_notes_find(const struct kp_notes *notes, const char *path)
{
    static const struct kp_note NONE;
    const struct kp_note *note = kp_map_get(&notes->by_path, key_of(path));
    return note ? note : &NONE;
}

void kp_notes_add_jitdump(struct kp_notes *notes, pid_t pid, const char *path, bool is_monotonic,
                          uint64_t time_ns)
{
    if (!kp_path_is_jitdump(path))
        return;
    struct kp_map_entry *entry = kp_map_put(&notes->jitdumps, (uint64_t)pid);
    free(entry->pointer);
    entry->pointer = kp_strdup(path);
    kp_map_put(&notes->jitdump_times, (uint64_t)pid)->number = time_ns;
    notes->is_monotonic = is_monotonic;
}

void kp_notes_release(struct kp_notes *notes)
{
    if (!notes || --notes->references > 0)
        return;
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&notes->by_path, entry));) {
        kp_module_release(((struct kp_note *)entry->pointer)->listing);
        free(entry->pointer);
    }
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&notes->jitdumps, entry));)
        free(entry->pointer);
    kp_map_free(&notes->by_path);
    kp_map_free(&notes->jitdumps);
    kp_map_free(&notes->jitdump_times);
    free(notes->directory);
    free(notes->release);
    free(notes->machine);
    free(notes);
}
