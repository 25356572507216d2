// Pushes ranges as XLA does: in its domain, with registered titles, and with payloads of registered strings.
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

static nvtxDomainHandle_t domain;

static void push(const char *title, const char *entry, const char *locations) {
  nvtxPayloadSchemaEntry_t entries[] = {
      {0, NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE, "Name"},
      {0, NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE, entry, .offset = 8},
  };
  nvtxPayloadSchemaAttr_t schema = {0};
  schema.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES;
  schema.type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, schema.entries = entries, schema.numEntries = 2;
  nvtxStringHandle_t strings[] = {nvtxDomainRegisterStringA(domain, "other"), nvtxDomainRegisterStringA(domain, locations)};
  nvtxPayloadData_t payload = {nvtxPayloadSchemaRegister(domain, &schema), sizeof strings, strings};
  nvtxEventAttributes_t range = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  range.messageType = NVTX_MESSAGE_TYPE_REGISTERED, range.message.registered = nvtxDomainRegisterStringA(domain, title);
  range.payloadType = NVTX_PAYLOAD_TYPE_EXT, range.reserved0 = 1, range.payload.ullValue = (uintptr_t)&payload;
  nvtxDomainRangePushEx(domain, &range);
}

int main(void) {
  domain = nvtxDomainCreateA("TSL");
  push("XlaModule:#prefix=jit(step),hlo_module=jit_step,program_id=3#", "Common source locations", "\n/train.py:30:2[&lt;module&gt;]\n");
  push("Thunk:#name=jvp(f)/dot_general,hlo_op=custom-call.1#", "Source locations", "\n- /model.py:12:8[f] dot_general\n");
  nvtxDomainRangePop(domain);
  // A thunk that XLA has not described in advance has a plain title.
  nvtxEventAttributes_t plain = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  plain.messageType = NVTX_MESSAGE_TYPE_ASCII, plain.message.ascii = "Thunk:#hlo_op=command_buffer_1#";
  nvtxDomainRangePushEx(domain, &plain);
  nvtxDomainRangePop(domain);
  return nvtxDomainRangePop(domain);
}
