/* The kinds of object that are not messages. */
#include <stddef.h>

#include "kinds.h"

#define WORLD MPI_COMM_WORLD
#define NO_INFO MPI_INFO_NULL

static int numbers[MOST], values[MOST], number;
static char text[MPI_MAX_PORT_NAME + MPI_MAX_ERROR_STRING];
static void *pointer;

static MPI_Group groups[MOST], group;
ONCE(get_group, MPI_Comm_group(WORLD, &group))
ONCE(free_group, MPI_Group_free(&group))
STEP(group_new, MPI_Group_incl(group, 1, &rank, &groups[i]))
STEP(group_use, MPI_Group_compare(group, groups[i], &flag))
STEP(group_free, MPI_Group_free(&groups[i]))

STEP(comm_dup, MPI_Comm_dup(WORLD, &comms[i]))
STEP(comm_idup, MPI_Comm_idup(WORLD, &comms[i], &requests[i]))
STEP(comm_split, MPI_Comm_split(WORLD, i, 0, &comms[i]))
STEP(comm_of_group, MPI_Comm_create_from_group(group, name_of(i), NO_INFO, MPI_ERRORS_ARE_FATAL, &comms[i]))
STEP(comm_cart, MPI_Cart_create(WORLD, 1, (int[]){1}, (int[]){1}, 0, &comms[i]))
STEP(comm_graph, MPI_Dist_graph_create_adjacent(WORLD, 1, &rank, &rank, 1, &rank, &rank, NO_INFO, 0, &comms[i]))
STEP(comm_use, MPI_Sendrecv(&i, 1, MPI_INT, 0, 0, &flag, 1, MPI_INT, 0, 0, comms[i], MPI_STATUS_IGNORE);
     MPI_Barrier(comms[i]); MPI_Comm_set_name(comms[i], "named"))
STEP(comm_convert, require(MPI_Comm_f2c(MPI_Comm_c2f(comms[i])) == comms[i]))
STEP(comm_free, MPI_Comm_free(&comms[i]))
STEP(request_finish, finish(&requests[i]))

static MPI_Datatype types[MOST];
STEP(type_new, MPI_Type_vector(2, 1, 2, MPI_INT, &types[i]); MPI_Type_commit(&types[i]))
STEP(type_f90, MPI_Type_create_f90_real(1 + i % 15, 1 + i / 15 % 300, &types[i]))
STEP(type_use, flag = 0; MPI_Pack(values, 1, types[i], text, sizeof text, &flag, WORLD))
STEP(type_convert, require(MPI_Type_f2c(MPI_Type_c2f(types[i])) == types[i]))
STEP(type_free, MPI_Type_free(&types[i]))

static MPI_Op ops[MOST];
static void combine(void *in, void *inout, int *length, MPI_Datatype *type) {}
STEP(op_new, MPI_Op_create(combine, 1, &ops[i]))
STEP(op_use, MPI_Reduce_local(&i, &number, 1, MPI_INT, ops[i]))
STEP(op_free, MPI_Op_free(&ops[i]))

static MPI_Errhandler handlers[MOST];
static void handle(MPI_Comm *comm, int *code, ...) {}
STEP(handler_new, MPI_Comm_create_errhandler(handle, &handlers[i]))
STEP(handler_use, MPI_Comm_set_errhandler(MPI_COMM_SELF, handlers[i]); MPI_Comm_call_errhandler(MPI_COMM_SELF, 1))
STEP(handler_free, MPI_Errhandler_free(&handlers[i]))

STEP(class_new, MPI_Add_error_class(&numbers[i]))
STEP(class_free, MPI_Remove_error_class(numbers[i]))
STEP(code_new, class_new(i); MPI_Add_error_code(numbers[i], &values[i]); MPI_Add_error_string(values[i], name_of(i)))
STEP(code_use, MPI_Error_string(values[i], text, &flag); MPI_Error_class(values[i], &flag);
     MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &pointer, &flag))
STEP(code_free, MPI_Remove_error_string(values[i]); MPI_Remove_error_code(values[i]); class_free(i))

static MPI_Info infos[MOST];
STEP(info_new, MPI_Info_create(&infos[i]))
STEP(info_use, MPI_Info_set(infos[i], "key", "value"))
STEP(info_free, MPI_Info_free(&infos[i]))
ONCE(make_info, info_new(0))
ONCE(free_info, info_free(0))
STEP(key_set, MPI_Info_set(infos[0], name_of(i), "value"))
STEP(key_get, MPI_Info_get_nthkey(infos[0], i, text); MPI_Info_get_valuelen(infos[0], text, &number, &flag))
STEP(key_delete, MPI_Info_delete(infos[0], name_of(i)))

STEP(keyval_new, MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &numbers[i], NULL))
STEP(keyval_free, MPI_Comm_free_keyval(&numbers[i]))
/* The key is freed while a datatype still has its attribute. */
STEP(keyval_retire, type_new(i); MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &flag, NULL);
     MPI_Type_set_attr(types[i], flag, NULL); MPI_Type_free_keyval(&flag))
STEP(attribute_set, keyval_new(i); MPI_Comm_set_attr(WORLD, numbers[i], &values[i]))
STEP(attribute_get, MPI_Comm_get_attr(WORLD, numbers[i], &pointer, &flag); require(pointer == &values[i]))
STEP(attribute_copy, if (i == 0) comm_dup(0), comm_free(0))
STEP(attribute_delete, MPI_Comm_delete_attr(WORLD, numbers[i]); keyval_free(i))

static MPI_Session sessions[MOST];
STEP(session_new, MPI_Session_init(NO_INFO, MPI_ERRORS_ARE_FATAL, &sessions[i]))
STEP(session_use, MPI_Group_from_session_pset(sessions[i], "mpi://SELF", &group); comm_of_group(i); free_group())
STEP(session_free, comm_free(i); MPI_Session_finalize(&sessions[i]))

static char ports[MOST][MPI_MAX_PORT_NAME];
STEP(port_open, MPI_Open_port(NO_INFO, ports[i]))
STEP(port_close, MPI_Close_port(ports[i]))
ONCE(open_port, port_open(0))
ONCE(close_port, port_close(0))
STEP(name_publish, MPI_Publish_name(name_of(i), NO_INFO, ports[0]))
STEP(name_lookup, MPI_Lookup_name(name_of(i), NO_INFO, text))
STEP(name_unpublish, MPI_Unpublish_name(name_of(i), NO_INFO, ports[0]))

static MPI_Win windows[MOST];
STEP(window_create, MPI_Win_create(&values[i], sizeof(int), 1, NO_INFO, WORLD, &windows[i]))
STEP(window_allocate, MPI_Win_allocate(sizeof(int), 1, NO_INFO, WORLD, &pointer, &windows[i]))
STEP(window_use, MPI_Win_lock_all(0, windows[i]); MPI_Put(&i, 1, MPI_INT, 0, 0, 1, MPI_INT, windows[i]);
     MPI_Win_unlock_all(windows[i]))
STEP(window_free, MPI_Win_free(&windows[i]))
ONCE(open_window, MPI_Win_create_dynamic(NO_INFO, WORLD, &windows[0]); MPI_Win_lock_all(0, windows[0]))
ONCE(close_window, MPI_Win_unlock_all(windows[0]); window_free(0))
STEP(region_attach, MPI_Win_attach(windows[0], &values[i], sizeof(int)))
STEP(region_put, MPI_Put(&i, 1, MPI_INT, 0, (MPI_Aint)&values[i], 1, MPI_INT, windows[0]); MPI_Win_flush(0, windows[0]))
STEP(region_detach, MPI_Win_detach(windows[0], &values[i]))
STEP(region_cycle, region_attach(i); region_put(i))
ONCE(open_region, open_window(); MPI_Win_attach(windows[0], values, sizeof values))
STEP(rma_start, MPI_Rput(&numbers[i], 1, MPI_INT, 0, (MPI_Aint)&values[i], 1, MPI_INT, windows[0], &requests[i]))

static MPI_File files[MOST];
enum { SCRATCH = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE };
STEP(file_open, MPI_File_open(WORLD, name_of(i), SCRATCH, NO_INFO, &files[i]))
STEP(file_use, MPI_File_write_shared(files[i], &i, 1, MPI_INT, MPI_STATUS_IGNORE))
STEP(file_close, MPI_File_close(&files[i]))
ONCE(open_file, file_open(0))
ONCE(close_file, file_close(0))
STEP(file_start, MPI_File_iwrite_at(files[0], 4 * i, &values[i], 1, MPI_INT, &requests[i]))
STEP(file_start_all, MPI_File_iwrite_at_all(files[0], 4 * i, &values[i], 1, MPI_INT, &requests[i]))

/* A representation cannot be freed, so each run takes names of its own. */
static int representations;
static int extent(MPI_Datatype type, MPI_Aint *bytes, void *state) { return *bytes = 1, MPI_SUCCESS; }
STEP(representation_new, MPI_Register_datarep(name_of(representations++), NULL, NULL, extent, NULL))
STEP(representation_use, MPI_File_set_view(files[0], 0, MPI_BYTE, MPI_BYTE, name_of(representations - 1 - i), NO_INFO))

static void *blocks[MOST];
STEP(block_new, MPI_Alloc_mem(64, NO_INFO, &blocks[i]))
STEP(block_free, MPI_Free_mem(blocks[i]))

static MPI_T_cvar_handle controls[MOST];
static MPI_T_pvar_session tool_sessions[MOST];
static MPI_T_pvar_handle meters[MOST];
static MPI_T_event_registration registrations[MOST];
#define TOOL(call) require(MPI_T_##call == MPI_SUCCESS)
STEP(control_new, TOOL(cvar_handle_alloc(0, NULL, &controls[i], &flag)))
STEP(control_read, TOOL(cvar_read(controls[i], text)))
STEP(control_free, TOOL(cvar_handle_free(&controls[i])))
STEP(tool_session_new, TOOL(pvar_session_create(&tool_sessions[i])))
STEP(tool_session_free, TOOL(pvar_session_free(&tool_sessions[i])))
ONCE(open_tool_session, tool_session_new(0))
ONCE(close_tool_session, tool_session_free(0))
STEP(meter_new, TOOL(pvar_handle_alloc(tool_sessions[0], 0, NULL, &meters[i], &flag)))
STEP(meter_read, TOOL(pvar_read(tool_sessions[0], meters[i], text)))
STEP(meter_free, TOOL(pvar_handle_free(tool_sessions[0], &meters[i])))
/* The event is one that the messages do not raise. */
static void notice(MPI_T_event_instance event, MPI_T_event_registration to, MPI_T_cb_safety safety, void *data) {}
ONCE(find_event, TOOL(event_get_index("rendezvous", &number)))
STEP(event_new, TOOL(event_handle_alloc(number, NULL, NO_INFO, &registrations[i]));
     TOOL(event_register_callback(registrations[i], MPI_T_CB_REQUIRE_NONE, NO_INFO, NULL, notice)))
STEP(event_free, TOOL(event_handle_free(registrations[i], NULL, NULL)))

const struct kind handles[] = {
    {"comm-dup", comm_dup, comm_use, comm_free, .idle = 1},
    {"comm-idup", comm_idup, request_finish, comm_free, .idle = 1, .pair = 1},
    {"comm-split", comm_split, comm_use, comm_free},
    {"comm-from-group", comm_of_group, comm_use, comm_free, get_group, free_group},
    {"comm-cart", comm_cart, comm_use, comm_free},
    {"comm-graph", comm_graph, comm_use, comm_free},
    {"group", group_new, group_use, group_free, get_group, free_group, .idle = 1},
    {"datatype", type_new, type_use, type_free, .idle = 1},
    {"datatype-f90", type_f90, type_use, .fewer = 400, .ordered = 1},
    {"op", op_new, op_use, op_free, .idle = 1},
    {"errhandler", handler_new, handler_use, handler_free, .idle = 1},
    {"error-class", class_new, NULL, class_free},
    {"error-code", code_new, code_use, code_free, .idle = 1},
    {"info", info_new, info_use, info_free, .idle = 1},
    {"info-key", key_set, key_get, key_delete, make_info, free_info},
    {"keyval", keyval_new, NULL, keyval_free},
    {"keyval-in-use", keyval_retire, NULL, type_free},
    {"attribute", attribute_set, attribute_get, attribute_delete, .idle = 1},
    {"attribute-copy", attribute_set, attribute_copy, attribute_delete, .ordered = 1},
    {"session", session_new, session_use, session_free, .idle = 1},
    {"port", port_open, NULL, port_close, .fewer = 300, .idle = 1},
    {"published-name", name_publish, name_lookup, name_unpublish, open_port, close_port, .fewer = 300, .idle = 1},
    {"window-create", window_create, window_use, window_free, .fewer = 300, .idle = 1},
    {"window-allocate", window_allocate, window_use, window_free, .fewer = 300, .idle = 1},
    {"window-region", region_cycle, region_put, region_detach, open_window, close_window, .idle = 1},
    {"rma-request", rma_start, NULL, request_finish, open_region, close_window, .idle = 1},
    {"file", file_open, file_use, file_close, .fewer = 300, .idle = 1},
    {"file-request", file_start, NULL, request_finish, open_file, close_file, .idle = 1},
    {"file-collective", file_start_all, NULL, request_finish, open_file, close_file, .fewer = 300},
    {"datarep", representation_new, representation_use, NULL, open_file, close_file, .ordered = 1},
    {"alloc-mem", block_new, NULL, block_free, .idle = 1},
    {"cvar-handle", control_new, control_read, control_free, .idle = 1},
    {"pvar-session", tool_session_new, NULL, tool_session_free, .idle = 1},
    {"pvar-handle", meter_new, meter_read, meter_free, open_tool_session, close_tool_session, .idle = 1},
    {"event-registration", event_new, NULL, event_free, find_event, .idle = 1},
    {"fortran-comm", comm_dup, comm_convert, comm_free},
    {"fortran-datatype", type_new, type_convert, type_free},
    {NULL},
};
