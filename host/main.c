#include "base/workers.h"
#include "bpf/uprobe_events.h"
#include "process/supervisor.h"
#include "script/host.h"

#include <string.h>

int main(int argc, char **argv)
{
    if (argc > 0 && strcmp(argv[0], KP_SUPERVISOR_NAME) == 0)
        return kp_supervisor_main(argc, argv);
    if (argc > 0 && strcmp(argv[0], KP_SWEEPER_NAME) == 0)
        return kp_uprobe_sweeper_main();
    kp_workers_check_setting();
    kp_host_run(argv);
}
