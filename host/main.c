#include "process/supervisor.h"
#include "script/host.h"

#include <string.h>

int main(int argc, char **argv)
{
    if (argc > 0 && strcmp(argv[0], KP_SUPERVISOR_NAME) == 0)
        return kp_supervisor_main(argc, argv);
    kp_host_run(argv);
}
