#include "runtime/functions.h"

#include "symbol/stored.h"

#include <string.h>

void kp_script_functions_free(struct kp_script_functions *functions)
{
    if (functions->module)
        kp_module_release(functions->module);
    functions->module = NULL;
    kp_map_free(&functions->offsets);
}

struct kp_unwind_frame kp_script_frame(struct kp_script_functions *functions, const char *name,
                                       const char *file, uint32_t line)
{
    if (!functions->module)
        functions->module = kp_stored_new(functions->module_name, NULL);
    uint64_t hash = kp_hash_add(kp_hash_bytes(name, strlen(name)), line);
    hash = kp_hash_add(hash, file ? kp_hash_bytes(file, strlen(file)) : 0);
    struct kp_map_entry *known = kp_map_put(&functions->offsets, hash);
    if (!known->number) {
        known->number = functions->offsets.count;
        struct kp_source_frame frame = {.func = name, .file = file, .line = line};
        kp_stored_add_code(functions->module,
                           &(struct kp_stored_code){.offset = known->number,
                                                    .module_name = functions->module_name,
                                                    .has_symbol = true,
                                                    .frames = &frame,
                                                    .frame_count = 1});
    }
    return (struct kp_unwind_frame){
        known->number,
        {.module = functions->module, .flags = kp_location_flags_of(functions->kind)}};
}
