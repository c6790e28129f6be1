from concurrent.futures import ThreadPoolExecutor

import grpc

shout = grpc.unary_unary_rpc_method_handler(lambda request, context: request.upper())
handler = grpc.method_handlers_generic_handler("Echo", {"Shout": shout})
server = grpc.server(ThreadPoolExecutor(1), [handler])
port = server.add_insecure_port("127.0.0.1:0")
server.start()
with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
    assert channel.unary_unary("/Echo/Shout")(b"hello", timeout=60) == b"HELLO"
server.stop(0).wait()
