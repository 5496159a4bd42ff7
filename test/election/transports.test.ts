/** A gated handler of each of Nest's transports, on the master and on a standby. */
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ApolloDriver } from '@nestjs/apollo';
import { Catch, Controller, Module, UseFilters } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  GraphQLModule,
  GraphQLSchemaHost,
  Mutation,
  Parent,
  Query,
  ResolveField,
  Resolver,
  Subscription,
} from '@nestjs/graphql';
import {
  ClientGrpcProxy,
  ClientProxyFactory,
  EventPattern,
  GrpcMethod,
  GrpcStreamMethod,
  MessagePattern,
  RpcException,
  Transport,
} from '@nestjs/microservices';
import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import { LeaderService, NotMasterError, OnlyOnMaster, ZkLeaderModule } from 'nestjs-zk-leader';
import { EMPTY, lastValueFrom, of } from 'rxjs';
import { io } from 'socket.io-client';
import { expect, onTestFinished, test } from 'vitest';
import { until } from '../../scripts/wait';
import { freePort } from '../../scripts/zookeeper';

const message = 'This replica is not the master. Try again.';
const REFUSAL = { status: 'error', name: 'NotMasterError', message };

/** A master of its own, with a microservice if `service` is given. */
async function serve({ imports = [], service, ...metadata }: any) {
  class AppModule {}
  Module({ imports: [ZkLeaderModule.forRoot({ standalone: true }), ...imports], ...metadata })(
    AppModule,
  );
  const warnings: string[] = [];
  const logger = { log() {}, error() {}, warn: (line) => void warnings.push(line) };
  const app = await NestFactory.create(AppModule, { logger, abortOnError: false });
  onTestFinished(() => app.close());
  if (service) app.connectMicroservice(service);
  await app.listen(0, '127.0.0.1');
  await app.startAllMicroservices();
  /** The methods that the log says have refused. */
  const refusers = () =>
    warnings.flatMap(
      (line) => /^(\S+) refused .*onStandby: 'skip' is for events/.exec(line)?.[1] ?? [],
    );
  return { app, refusers, leader: app.get(LeaderService), url: await app.getUrl() };
}

test('a message or an event fails on a standby and is logged, unless it asks to be skipped', async () => {
  const [handled, caught] = [[], []];
  @Catch(RpcException)
  class Filter {
    catch(exception) {
      caught.push(exception.cause);
      return EMPTY;
    }
  }
  @Controller()
  class Orders {
    @OnlyOnMaster() @MessagePattern('ask') ask() {
      return 'ran';
    }

    @MessagePattern('stream') @OnlyOnMaster() async stream() {
      return of('ran');
    }

    @OnlyOnMaster({ onStandby: 'skip' }) @EventPattern('news') news() {
      handled.push('news');
    }

    @UseFilters(Filter) @EventPattern('placed') @OnlyOnMaster() placed() {
      handled.push('placed');
    }

    @MessagePattern('open') open() {
      return this.ask() ?? 'skipped';
    }
  }
  const service = {
    transport: Transport.TCP,
    options: { host: '127.0.0.1', port: await freePort() },
  } as const;
  const { leader, refusers } = await serve({ controllers: [Orders], service });
  const client = ClientProxyFactory.create(service);
  onTestFinished(() => client.close());
  const send = (pattern) => lastValueFrom(client.send(pattern, {}));
  const emitBoth = async () => {
    for (const pattern of ['news', 'placed']) await lastValueFrom(client.emit(pattern, {}));
  };

  expect([await send('ask'), await send('stream')]).toEqual(['ran', 'ran']);
  await emitBoth();
  await until(() => handled.length === 2);
  await leader.leave();
  await expect(send('ask')).rejects.toMatchObject(REFUSAL);
  await expect(send('stream')).rejects.toMatchObject(REFUSAL);
  expect(await send('open')).toBe('skipped');
  await emitBoth();
  expect(await until(() => caught[0])).toBeInstanceOf(NotMasterError);
  expect(handled).toHaveLength(2);
  expect(refusers()).toEqual(['Orders.ask', 'Orders.stream', 'Orders.placed']);
});

test('a gRPC call is UNAVAILABLE on a standby', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'proto-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const protoPath = join(folder, 'shop.proto');
  writeFileSync(
    protoPath,
    `syntax = "proto3"; package shop; message Note { string text = 1; }
    service Orders {
      rpc Ask (Note) returns (Note);
      rpc Follow (Note) returns (stream Note);
      rpc Talk (stream Note) returns (stream Note);
    }`,
  );
  const note = { text: 'ran' };
  @Controller()
  class Orders {
    @OnlyOnMaster() @GrpcMethod('Orders') ask() {
      return note;
    }

    @GrpcMethod('Orders') @OnlyOnMaster() follow() {
      return of(note);
    }

    @GrpcStreamMethod('Orders') @OnlyOnMaster() talk(notes) {
      return notes;
    }
  }
  const options = { package: 'shop', protoPath, url: `127.0.0.1:${await freePort()}` };
  const service = { transport: Transport.GRPC, options };
  const { leader, refusers } = await serve({ controllers: [Orders], service });
  const client = new ClientGrpcProxy({
    ...options,
    channelOptions: { 'grpc.enable_http_proxy': 0 },
  });
  onTestFinished(() => client.close());
  const orders = client.getService<any>('Orders');
  const callAll = () =>
    Promise.all(
      [orders.ask(note), orders.follow(note), orders.talk(of(note))].map((reply) =>
        lastValueFrom(reply).catch(({ code, details }) => [code, details]),
      ),
    );

  expect(await callAll()).toEqual([note, note, note]);
  await leader.leave();
  expect(await callAll()).toEqual(Array.from({ length: 3 }, () => [14, message]));
  expect(refusers().toSorted()).toEqual(['Orders.ask', 'Orders.follow', 'Orders.talk']);
});

test('a WebSocket message is answered with an exception on a standby', async () => {
  @WebSocketGateway()
  class Chat {
    @OnlyOnMaster() @SubscribeMessage('ask') ask() {
      return 'ran';
    }
  }
  const { leader, refusers, url } = await serve({ providers: [Chat] });
  const socket = io(url, { transports: ['websocket'] });
  onTestFinished(() => void socket.close());

  expect(await socket.emitWithAck('ask')).toBe('ran');
  await leader.leave();
  socket.emit('ask');
  expect(await once(socket as any, 'exception')).toEqual([REFUSAL]);
  expect(refusers()).toEqual(['Chat.ask']);
});

test('a GraphQL query, mutation, subscription or field is an error on a standby', async () => {
  @Resolver('Order')
  class Orders {
    @Query('order') order() {
      return { id: 'ran' };
    }

    @OnlyOnMaster() @Query('count') count() {
      return 'ran';
    }

    @Mutation('place') @OnlyOnMaster() async place() {
      return 'ran';
    }

    @OnlyOnMaster() @ResolveField('bare') bare() {
      return 'ran';
    }

    @ResolveField('total') @OnlyOnMaster() total(@Parent() { id }) {
      return id;
    }

    @OnlyOnMaster() @Subscription('placed') async *placed() {
      yield { placed: 'ran' };
    }
  }
  const typeDefs = `
    type Order { bare: String, total: String }
    type Query { order: Order, count: String }
    type Mutation { place: String }
    type Subscription { placed: String }`;
  const imports = [GraphQLModule.forRoot({ driver: ApolloDriver, typeDefs })];
  const { app, leader, refusers, url } = await serve({ imports, providers: [Orders] });
  const ask = async (query): Promise<any> => {
    const headers = { 'content-type': 'application/json' };
    const body = JSON.stringify({ query });
    return (await fetch(`${url}/graphql`, { method: 'POST', headers, body })).json();
  };
  // The copy that Nest has loaded, and not the one that Vitest would pick.
  const { parse, subscribe } = createRequire(__filename)('graphql');
  const follow = () =>
    subscribe({
      schema: app.get(GraphQLSchemaHost).schema,
      document: parse('subscription { placed }'),
    });
  const [query, mutation] = ['{ count, order { bare, total } }', 'mutation { place }'];

  expect(await ask(query)).toEqual({
    data: { count: 'ran', order: { bare: 'ran', total: 'ran' } },
  });
  expect(await ask(mutation)).toEqual({ data: { place: 'ran' } });
  expect((await (await follow()).next()).value).toEqual({ data: { placed: 'ran' } });
  await leader.leave();
  const errors = [await ask(query), await ask(mutation), await follow()].flatMap(
    (reply) => reply.errors ?? [],
  );
  const names = ['bare', 'count', 'place', 'placed', 'total'];
  expect(
    errors.map(({ path, extensions }) => `${path.at(-1)} ${extensions.code}`).toSorted(),
  ).toEqual(names.map((name) => `${name} NOT_MASTER`));
  expect(refusers().toSorted()).toEqual(names.map((name) => `Orders.${name}`));
});
