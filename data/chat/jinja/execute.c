// Each name has one binding. A scope that sets a name first saves the binding from outside, and
// puts it back when it closes: what one pass of a loop sets is gone when that pass ends.
#include "data/chat/jinja/execute.h"

#include "data/chat/jinja/evaluate.h"
#include "data/chat/jinja/print.h"

typedef struct {
    int slot;
    Binding binding;
} Saved;

typedef struct {
    Task *task;
    Context context;
    Saved *saved; // a stack
    int64_t saved_count, saved_capacity;
    int depth; // of scopes
    Text output;
    int64_t max_bytes;
} Machine;

typedef enum { FLOW_ON, FLOW_BREAK, FLOW_CONTINUE } Flow;

static Flow run(Machine *machine, const Statement *statement);

// ---- Names ----

// Returns what close_scope needs.
static int64_t open_scope(Machine *machine) {
    task_spend(machine->task, 1);
    machine->depth++;
    return machine->saved_count;
}

static void close_scope(Machine *machine, int64_t saved_count) {
    while (machine->saved_count > saved_count) {
        const Saved *saved = &machine->saved[--machine->saved_count];
        machine->context.bindings[saved->slot] = saved->binding;
    }
    machine->depth--;
}

static void set_name(Machine *machine, int slot, Value value) {
    Binding *binding = &machine->context.bindings[slot];
    task_spend(machine->task, 1);
    if (binding->depth < machine->depth) {
        if (machine->saved_count == machine->saved_capacity) {
            machine->saved_capacity = larger(2 * machine->saved_capacity, 8);
            machine->saved = task_grow(machine->task, machine->saved, machine->saved_count,
                                       machine->saved_capacity, sizeof(Saved));
        }
        machine->saved[machine->saved_count++] = (Saved){slot, *binding};
    }
    *binding = (Binding){value, machine->depth};
}

static void assign(Machine *machine, const Expression *target, Value value) {
    Task *task = machine->task;
    task->line = target->line;
    if (target->kind == EXPRESSION_NAME) {
        set_name(machine, target->slot, value);
    } else if (target->kind == EXPRESSION_ATTRIBUTE) {
        Value owner = evaluate_expression(&machine->context, target->a);
        if (owner.type != VALUE_NAMESPACE) value_refuse(task, "setting an attribute of", owner);
        value_put(task, owner.dict, target->literal, value);
    } else {
        List list = value_iterate(task, value);
        const Expression *name = target->a;
        int64_t i = 0;
        for (; name && i < list.count; name = name->next)
            set_name(machine, name->slot, list.items[i++]);
        if (name || i < list.count)
            task_fail(task, "there are too %s values to unpack", name ? "few" : "many");
    }
}

// ---- Statements ----

static void run_scope(Machine *machine, const Statement *body) {
    int64_t scope = open_scope(machine);
    run(machine, body);
    close_scope(machine, scope);
}

static List filter_items(Machine *machine, const Statement *loop, List all) {
    List kept = {0};
    int64_t scope = open_scope(machine);
    machine->context.is_filtering = true;
    for (int64_t i = 0; i < all.count; i++) {
        assign(machine, loop->target, all.items[i]);
        if (value_is_true(evaluate_expression(&machine->context, loop->test)))
            value_push(machine->task, &kept, all.items[i]);
    }
    machine->context.is_filtering = false;
    close_scope(machine, scope);
    return kept;
}

static void run_for(Machine *machine, const Statement *statement) {
    Loop loop = {
        value_iterate(machine->task, evaluate_expression(&machine->context, statement->value)), 0};
    if (statement->test) loop.list = filter_items(machine, statement, loop.list);
    bool has_finished_a_pass = false; // Jinja runs the `else` unless a pass reached the body's end
    for (Flow flow = FLOW_ON; loop.index < loop.list.count && flow != FLOW_BREAK; loop.index++) {
        int64_t scope = open_scope(machine);
        set_name(machine, SLOT_OF_LOOP, (Value){.type = VALUE_LOOP, .loop = &loop});
        assign(machine, statement->target, loop.list.items[loop.index]);
        flow = run(machine, statement->body);
        close_scope(machine, scope);
        has_finished_a_pass |= flow == FLOW_ON;
    }
    if (!has_finished_a_pass) run_scope(machine, statement->otherwise);
}

static Flow run_if(Machine *machine, const Statement *branch) {
    for (;; branch = branch->alternative) {
        if (value_is_true(evaluate_expression(&machine->context, branch->test)))
            return run(machine, branch->body);
        if (!branch->alternative) return run(machine, branch->otherwise);
    }
}

static void run_set_block(Machine *machine, const Statement *statement) {
    Text outer = machine->output;
    machine->output = (Text){0};
    run_scope(machine, statement->body);
    assign(machine, statement->target, value_string(machine->output));
    machine->output = outer;
}

static void run_print(Machine *machine, const Statement *statement) {
    Task *task = machine->task;
    Text text = print_str(task, evaluate_expression(&machine->context, statement->value));
    if (machine->output.bytes + text.bytes > machine->max_bytes)
        task_fail(task, "the template writes more than %lld bytes", (long long)machine->max_bytes);
    text_append(task, &machine->output, text);
}

static Flow run(Machine *machine, const Statement *statement) {
    Flow flow = FLOW_ON;
    for (; statement && flow == FLOW_ON; statement = statement->next) {
        machine->task->line = statement->line;
        task_spend(machine->task, 1);
        switch (statement->kind) {
        case STATEMENT_PRINT: run_print(machine, statement); break;
        case STATEMENT_IF: flow = run_if(machine, statement); break;
        case STATEMENT_FOR: run_for(machine, statement); break;
        case STATEMENT_SET:
            assign(machine, statement->target,
                   evaluate_expression(&machine->context, statement->value));
            break;
        case STATEMENT_SET_BLOCK: run_set_block(machine, statement); break;
        case STATEMENT_SCOPE: run_scope(machine, statement->body); break;
        case STATEMENT_BREAK: flow = FLOW_BREAK; break;
        case STATEMENT_CONTINUE: flow = FLOW_CONTINUE; break;
        }
    }
    return flow;
}

static Binding *bind_variables(Task *task, const Syntax *syntax, const JinjaInput *input) {
    const Dict *names = syntax->names;
    Binding *bindings = task_allocate(task, names->count, sizeof *bindings);
    for (int64_t slot = 0; slot < names->count; slot++)
        bindings[slot] = (Binding){value_undefined(text_span(names->keys[slot].text)), 0};
    for (int i = 0; i < input->count; i++) {
        JinjaVariable variable = input->variables[i];
        const Value *slot = value_find(task, names, span_of(variable.name));
        if (!slot || !variable.value) continue;
        if (syntax->late_lines[slot->integer] > 0) {
            task->line = syntax->late_lines[slot->integer];
            task_fail(task, "setting '%s' only after a loop or block has used it is not supported",
                      variable.name);
        }
        bindings[slot->integer].value = value_from_json(task, variable.value);
    }
    return bindings;
}

Text execute_template(Task *task, const Syntax *syntax, const JinjaInput *input,
                      int64_t max_bytes) {
    Context context = {task, bind_variables(task, syntax, input), &input->now, false};
    Machine machine = {.task = task, .context = context, .max_bytes = max_bytes};
    run(&machine, syntax->body);
    return machine.output;
}
