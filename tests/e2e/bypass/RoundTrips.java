// A client on Java's own sockets. Usage: java RoundTrips.java blocking|selector HOST PORT ROUNDS

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.EOFException;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.StandardSocketOptions;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.util.Arrays;

public class RoundTrips {
  interface Connection {
    byte[] exchange(byte[] request, int replyBytes) throws IOException;
  }

  // As Jedis has it: streams, with a timeout.
  static Connection blocking(InetSocketAddress address) throws IOException {
    Socket socket = new Socket();
    socket.setTcpNoDelay(true);
    socket.setSoTimeout(60_000);
    socket.connect(address, 60_000);
    return (request, replyBytes) -> {
      socket.getOutputStream().write(request);
      return socket.getInputStream().readNBytes(replyBytes);
    };
  }

  // As Netty has it: a non-blocking channel, read only when a selector says so.
  static Connection selector(InetSocketAddress address) throws IOException {
    Selector selector = Selector.open();
    SocketChannel channel = SocketChannel.open();
    channel.setOption(StandardSocketOptions.TCP_NODELAY, true).configureBlocking(false);
    SelectionKey key = channel.register(selector, 0);
    channel.connect(address);
    while (!channel.finishConnect()) await(key, SelectionKey.OP_CONNECT);
    return (request, replyBytes) -> {
      ByteBuffer output = ByteBuffer.wrap(request);
      while (output.hasRemaining()) {
        if (channel.write(output) == 0) await(key, SelectionKey.OP_WRITE);
      }
      ByteBuffer input = ByteBuffer.allocate(replyBytes);
      while (input.hasRemaining()) {
        await(key, SelectionKey.OP_READ);
        if (channel.read(input) < 0) throw new EOFException();
      }
      return input.array();
    };
  }

  static void await(SelectionKey key, int operation) throws IOException {
    key.interestOps(operation).selector().select();
    key.selector().selectedKeys().clear();
  }

  static String bulk(String word) {
    return "$" + word.length() + "\r\n" + word + "\r\n";
  }

  static void expect(Connection connection, String reply, String... words) throws IOException {
    StringBuilder request = new StringBuilder("*" + words.length + "\r\n");
    for (String word : words) request.append(bulk(word));
    byte[] got = connection.exchange(request.toString().getBytes(US_ASCII), reply.length());
    if (!Arrays.equals(got, reply.getBytes(US_ASCII))) {
      throw new IOException("a wrong reply to " + words[0]);
    }
  }

  public static void main(String[] arguments) throws IOException {
    InetSocketAddress address = new InetSocketAddress(arguments[1], Integer.parseInt(arguments[2]));
    Connection connection = arguments[0].equals("blocking") ? blocking(address) : selector(address);
    expect(connection, "+OK\r\n", "SET", "key", "value");
    for (int rounds = Integer.parseInt(arguments[3]); rounds > 0; rounds--) {
      expect(connection, bulk("value"), "GET", "key");
    }
    String longerThanARing = "0123456789".repeat(100_000);
    expect(connection, "+OK\r\n", "SET", "long", longerThanARing);
    expect(connection, bulk(longerThanARing), "GET", "long");
    System.out.println("done");
  }
}
